package client

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
)

// Schema is a schema as the API takes it.
type Schema struct {
	// Type is empty for Avro.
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

// Entry is a schema as the API returns it. Which fields are set depends on the call and the registry.
type Entry struct {
	Schema
	ID      int    `json:"id"`
	GUID    string `json:"guid"`
	Version int    `json:"version"`
	RuleSet struct {
		DomainRules, EncodingRules []rule
	}
}

type rule struct {
	Name, Mode string
	Disabled   bool
}

// ActiveRule names a data contract rule that applies in a mode, READ or WRITE.
func (e *Entry) ActiveRule(mode string) (name string, found bool) {
	for _, r := range slices.Concat(e.RuleSet.DomainRules, e.RuleSet.EncodingRules) {
		if !r.Disabled && (r.Mode == mode || r.Mode != "READ" && r.Mode != "WRITE") {
			return r.Name, true
		}
	}
	return "", false
}

// Latest stands for a subject's newest version.
const Latest = -1

// Ping checks that the registry answers and accepts the login.
func (c *Client) Ping(ctx context.Context) error {
	return c.call(ctx, http.MethodGet, "/schemas/types", nil, func(reply []byte) error { return json.Unmarshal(reply, new([]string)) })
}

// ByID fetches a schema. The subject, which may be empty, is what some registries authorize by.
func (c *Client) ByID(ctx context.Context, id int, subject string) (*Entry, error) {
	path := "/schemas/ids/" + strconv.Itoa(id)
	if subject != "" {
		path += "?subject=" + url.QueryEscape(subject)
	}
	return c.entry(ctx, path, nil, func(e *Entry) bool { e.ID = id; return e.Text != "" })
}

// ByGUID fetches a schema.
func (c *Client) ByGUID(ctx context.Context, guid string) (*Entry, error) {
	return c.entry(ctx, "/schemas/guids/"+guid, nil, func(e *Entry) bool { return e.Text != "" })
}

// Versions lists a subject's versions, oldest first.
func (c *Client) Versions(ctx context.Context, subject string) (versions []int, err error) {
	err = c.call(ctx, http.MethodGet, subjectPath(subject)+"/versions", nil, func(reply []byte) error { return json.Unmarshal(reply, &versions) })
	slices.Sort(versions)
	return versions, err
}

// Version fetches the [Latest] version of a subject, or a numbered one even if it is soft-deleted.
func (c *Client) Version(ctx context.Context, subject string, version int) (*Entry, error) {
	name := strconv.Itoa(version) + "?deleted=true"
	if version == Latest {
		name = "latest"
	}
	return c.entry(ctx, subjectPath(subject)+"/versions/"+name, nil, func(e *Entry) bool { return hasID(e) && e.Text != "" })
}

// LookUp finds a schema among a subject's versions.
func (c *Client) LookUp(ctx context.Context, subject string, s Schema, normalize bool) (*Entry, error) {
	return c.entry(ctx, subjectPath(subject)+"?normalize="+strconv.FormatBool(normalize), &s, hasID)
}

// Register adds a schema to a subject. Older registries return only its id.
func (c *Client) Register(ctx context.Context, subject string, s Schema, normalize bool) (*Entry, error) {
	return c.entry(ctx, subjectPath(subject)+"/versions?normalize="+strconv.FormatBool(normalize), &s, hasID)
}

func subjectPath(subject string) string { return "/subjects/" + url.PathEscape(subject) }

func hasID(e *Entry) bool { return e.ID >= 0 && e.ID <= math.MaxInt32 }

// entry posts a schema, or with none gets, and takes a reply that is complete.
func (c *Client) entry(ctx context.Context, path string, posted *Schema, complete func(*Entry) bool) (e *Entry, err error) {
	method, body := http.MethodGet, []byte(nil)
	if posted != nil {
		method = http.MethodPost
		body, _ = json.Marshal(posted) // strings and numbers cannot fail
	}
	err = c.call(ctx, method, path, body, func(reply []byte) error {
		e = &Entry{ID: -1}
		if err := json.Unmarshal(reply, e); err != nil || complete(e) {
			return err
		}
		return errors.New("a member is missing")
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}
