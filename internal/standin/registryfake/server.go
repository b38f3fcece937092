// Package registryfake is a stand-in for a Confluent-style schema registry, for tests
// and the dev command. It keeps schemas as text: it checks neither their syntax nor
// their compatibility, and a schema spelled differently is a new version.
package registryfake

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

const maxRequest = 16 << 20

// Schema is a schema as the registry's API takes it.
type Schema struct {
	// Type is PROTOBUF or JSON; empty means AVRO.
	Type       string      `json:"schemaType,omitempty"`
	Text       string      `json:"schema"`
	References []Reference `json:"references,omitempty"`
}

// Reference names a version of a subject that a schema imports.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// entry is a schema as the API returns it.
type entry struct {
	Schema
	ID      int    `json:"id"`
	GUID    string `json:"guid"`
	Subject string `json:"subject,omitempty"`
	Version int    `json:"version,omitempty"`
}

// Server is a running stand-in. Close stops it.
type Server struct {
	url    string
	server *http.Server
	routes *http.ServeMux

	mu        sync.Mutex
	schemas   []entry          // by id, less one
	subjects  map[string][]int // ids by version, less one
	intercept func(http.ResponseWriter, *http.Request) bool
}

// Start serves on a loopback port; 0 picks a free one.
func Start(port int) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return nil, err
	}
	s := &Server{url: "http://" + listener.Addr().String(), routes: http.NewServeMux(), subjects: map[string][]int{}}
	s.route("GET /subjects", s.listSubjects)
	s.route("GET /subjects/{subject}/versions", s.listVersions)
	s.route("GET /subjects/{subject}/versions/{version}", s.getVersion)
	s.route("POST /subjects/{subject}/versions", s.register)
	s.route("POST /subjects/{subject}", s.lookUp)
	s.route("GET /schemas/ids/{id}", s.getSchema)
	s.route("GET /schemas/guids/{guid}", s.getSchema)
	s.route("GET /schemas/types", func(*http.Request, Schema) any { return []string{"AVRO", "JSON", "PROTOBUF"} })
	s.server = &http.Server{Handler: s, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = s.server.Serve(listener) }() // until Close
	return s, nil
}

// URL is the value for schema.registry.url.
func (s *Server) URL() string { return s.url }

// Close stops the server, and drops its connections.
func (s *Server) Close() { s.server.Close() }

// Intercept shows each request to f first, which returns true if it has answered. A nil f ends that.
func (s *Server) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

// ServeHTTP lets a test serve the same registry over TLS.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	intercept := s.intercept
	s.mu.Unlock()
	if intercept == nil || !intercept(w, r) {
		s.routes.ServeHTTP(w, r)
	}
}

// Register adds schema to subject unless it is there, and returns its id. Its references need not exist.
func (s *Server) Register(subject string, schema Schema) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.add(subject, schema).ID
}

// Versions returns a subject's schemas, oldest first.
func (s *Server) Versions(subject string) (schemas []Schema) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range s.subjects[subject] {
		schemas = append(schemas, s.schemas[id-1].Schema)
	}
	return schemas
}

// refusal is an error reply. The first three digits of its code are the HTTP status.
type refusal struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

var (
	noSubject = refusal{40401, "Subject not found."}
	noVersion = refusal{40402, "Version not found."}
	noSchema  = refusal{40403, "Schema not found."}
	invalid   = refusal{42201, "Invalid schema: send a JSON object with the member schema, and references that exist."}
)

func (s *Server) route(pattern string, answer func(r *http.Request, posted Schema) any) {
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var posted Schema
		var reply any = invalid
		if r.Method != http.MethodPost || json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest)).Decode(&posted) == nil && posted.Text != "" {
			s.mu.Lock()
			reply = answer(r, posted)
			s.mu.Unlock()
		}
		w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
		if refused, ok := reply.(refusal); ok {
			w.WriteHeader(refused.Code / 100)
		}
		_ = json.NewEncoder(w).Encode(reply) // the client may have gone
	})
}

func (s *Server) listSubjects(*http.Request, Schema) any {
	return append([]string{}, slices.Sorted(maps.Keys(s.subjects))...)
}

func (s *Server) listVersions(r *http.Request, _ Schema) any {
	var versions []int
	for i := range s.subjects[r.PathValue("subject")] {
		versions = append(versions, i+1)
	}
	if versions == nil {
		return noSubject
	}
	return versions
}

func (s *Server) getVersion(r *http.Request, _ Schema) any {
	subject := r.PathValue("subject")
	count := len(s.subjects[subject])
	version, _ := strconv.Atoi(r.PathValue("version"))
	if r.PathValue("version") == "latest" || version == -1 {
		version = count
	}
	switch {
	case count == 0:
		return noSubject
	case version < 1 || version > count:
		return noVersion
	}
	return s.version(subject, version)
}

func (s *Server) register(r *http.Request, posted Schema) any {
	for _, reference := range posted.References {
		if reference.Version < 1 || reference.Version > len(s.subjects[reference.Subject]) {
			return invalid
		}
	}
	return s.add(r.PathValue("subject"), posted)
}

func (s *Server) lookUp(r *http.Request, posted Schema) any {
	subject := r.PathValue("subject")
	if len(s.subjects[subject]) == 0 {
		return noSubject
	}
	if i := slices.Index(s.subjects[subject], s.idOf(posted)); i >= 0 {
		return s.version(subject, i+1)
	}
	return noSchema
}

func (s *Server) getSchema(r *http.Request, _ Schema) any {
	for _, e := range s.schemas {
		if strconv.Itoa(e.ID) == r.PathValue("id") || e.GUID == r.PathValue("guid") {
			return e
		}
	}
	return noSchema
}

func (s *Server) version(subject string, version int) entry {
	e := s.schemas[s.subjects[subject][version-1]-1]
	e.Subject, e.Version = subject, version
	return e
}

// idOf returns 0 for a schema that is new.
func (s *Server) idOf(schema Schema) int {
	return 1 + slices.IndexFunc(s.schemas, func(e entry) bool {
		return e.Text == schema.Text && cmp.Or(e.Type, "AVRO") == cmp.Or(schema.Type, "AVRO") && slices.Equal(e.References, schema.References)
	})
}

func (s *Server) add(subject string, schema Schema) entry {
	id := s.idOf(schema)
	if id == 0 {
		id = len(s.schemas) + 1
		sum := sha256.Sum256(fmt.Append(nil, schema))
		s.schemas = append(s.schemas, entry{Schema: schema, ID: id, GUID: fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])})
	}
	if !slices.Contains(s.subjects[subject], id) {
		s.subjects[subject] = append(s.subjects[subject], id)
	}
	return s.version(subject, slices.Index(s.subjects[subject], id)+1)
}
