package kafka

import (
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
)

func TestSyncGroupsChoosesGroups(t *testing.T) {
	values := settings{"source.cluster.bootstrap.servers": "localhost:1", "topics": "in", "offsets.group.id": "app-progress"}
	parse := func() (*copier.Settings, error) {
		s := new(copier.Settings)
		return s, connect.Parse(func(c *connect.Config) { declare(c, s) }, values, nil).Err()
	}
	s, err := parse()
	must(t, err)
	wantEqual(t, "jobs by default", len(s.Jobs), 0)

	values["sync.groups"] = "billing, app-.*"
	s, err = parse()
	must(t, err)
	wantEqual(t, "jobs", len(s.Jobs), 1)
	for group, want := range map[string]bool{"billing": true, "billing2": false, "app-1": true, "app-progress": false} {
		got, err := s.Groups(group)
		must(t, err)
		wantEqual(t, group, got, want)
	}

	values["offset.map.enabled"] = "false"
	_, err = parse()
	wantError(t, err, "sync.groups", "offset.map.enabled")
}
