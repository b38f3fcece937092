package kafka

import "testing"

func TestParseSettingsGivesEachCallerItsOwn(t *testing.T) {
	props := map[string]string{}
	for _, server := range []string{"one:1", "one:1", "one:1", "two:2", "one:1"} {
		props["bootstrap.servers"] = server
		s, err := ParseSettings(props)
		if err != nil {
			t.Fatal(err)
		}
		if s.Servers[0] != server || s.ClientID != "" {
			t.Fatalf("got servers %v and client.id %q, want %s and none", s.Servers, s.ClientID, server)
		}
		s.Servers[0], s.ClientID = "changed:3", "changed"
	}
}
