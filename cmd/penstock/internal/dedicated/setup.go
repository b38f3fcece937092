package dedicated

import (
	"context"
	"strings"

	"github.com/penstock-connect/penstock/rest"
	"github.com/penstock-connect/penstock/runtime"
)

// Flags are what the command line adds to a file.
type Flags struct {
	// Clusters keeps the flows that lead to these aliases. Empty keeps all.
	Clusters []string
	// Listen is empty, or has passed [CheckListen].
	Listen string
}

// Setup is a checked file. With any Problem, the rest is not to be used.
type Setup struct {
	Findings
	Flows []runtime.Flow
	// API is nil if the node does not listen.
	API *rest.Settings
}

// Load checks a file as its workers and connectors will. It reads only what the
// file's config providers and security settings name.
func Load(values map[string]string, flags Flags, options runtime.Options) Setup {
	var s Setup
	file := settingsOf(values)
	top, redact, err := runtime.Resolve(file.only(isNodesKey).values())
	if err != nil {
		s.refuse("", file, err)
		return s
	}
	p := planOf(file, top, flags.Clusters, &s.Findings)
	for i, problem := range s.Problems {
		s.Problems[i].Message = redact(problem.Message)
	}
	if len(s.Problems) > 0 {
		return s
	}
	c := newChecker(p, options, &s.Findings)
	for _, f := range p.selected {
		s.Flows = append(s.Flows, c.checkFlow(f))
	}
	if len(s.Problems) == 0 {
		c.warnOfUnused(file)
	}
	s.API = apiOf(top, flags.Listen, &s.Findings, redact)
	return s
}

// isNodesKey reports whether the node itself reads a key, and so resolves its placeholders.
func isNodesKey(key string) bool {
	return isSwitch(key) || isAPIKey(key) || strings.HasPrefix(key, "ssl.") || strings.HasPrefix(key, providersKey)
}

// Service is a node whose ports, if it has any, are open.
type Service struct {
	*runtime.Node
	server *rest.Server
}

// Listen opens the ports and makes the node.
func (s Setup) Listen(options runtime.Options) (svc Service, err error) {
	if s.API != nil {
		if svc.server, err = rest.Listen(s.API); err != nil {
			return svc, err
		}
		options.AdvertisedURL, options.PeerClient = svc.server.AdvertisedURL(), svc.server.PeerClient()
	}
	if svc.Node, err = runtime.NewNode(s.Flows, options); err != nil && svc.server != nil {
		svc.server.Close()
	}
	return svc, err
}

// Run runs the flows until ctx ends, and serves them meanwhile.
func (s Service) Run(ctx context.Context) error {
	if s.server == nil {
		return s.Node.Run(ctx)
	}
	return s.server.RunNode(ctx, s.Node)
}
