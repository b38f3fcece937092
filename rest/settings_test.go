package rest

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"

	"github.com/penstock-connect/penstock/connect"
)

func parse(values props) (*Settings, connect.Report) {
	s := new(Settings)
	return s, connect.Parse(s.Declare, values, nil)
}

func TestWhereItListensAndWhenItWarns(t *testing.T) {
	const host = "rest.advertised.host.name"
	for _, c := range []struct {
		values props
		want   string // listeners, then the advertised address
		isOpen bool
	}{
		{nil, "[http://127.0.0.1:8083] http://127.0.0.1:8083", false},
		{props{host: "localhost"}, "[http://127.0.0.1:8083] http://localhost:8083", false},
		{props{host: "::1"}, "[http://[::1]:8083] http://[::1]:8083", false},
		{props{host: "w1", "rest.advertised.port": "80"}, "[http://:8083] http://w1:80", true},
		{props{host: "w1", "rest.port": "9"}, "[http://:9] http://w1:9", true},
		{props{host: "w1", passwordFileKey: "f"}, "[http://:8083] http://w1:8083", false},
		{props{"rest.host.name": "w2", host: "0.0.0.0"}, "[http://w2:8083] http://w2:8083", true},
		{props{"rest.host.name": "0.0.0.0", "listeners": "HTTP://localhost:1/"}, "[http://localhost:1] http://localhost:1", false},
		{props{"admin.listeners": "http://:2"}, "[http://127.0.0.1:8083] http://127.0.0.1:8083", true},
		{props{"listeners": "https://a:1, http://b:2"}, "[https://a:1 http://b:2] http://b:2", true},
		{props{"listeners": "http://a:1,https://b:2", "rest.advertised.listener": "HTTPS"}, "[http://a:1 https://b:2] https://b:2", true},
	} {
		s, report := parse(c.values)
		got := fmt.Sprint(s.main(), s.advertise(s.main()))
		if isOpen := strings.Contains(fmt.Sprint(report.Warnings), "no authentication"); report.Err() != nil || got != c.want || isOpen != c.isOpen {
			t.Errorf("%v: got %s, %v, %v", c.values, got, report.Warnings, report.Err())
		}
	}
}

func TestBadSettingsNameTheirKey(t *testing.T) {
	for _, c := range [][2]string{
		{"listeners", "localhost:8083"}, {"listeners", "http://a"}, {"listeners", "http://a:99999"},
		{"admin.listeners", "http://127.0.0.1:8083"}, {"rest.advertised.listener", "https"},
		{"rest.advertised.host.name", "http://a"}, {"rest.extension.classes", basicExtension + ",io.example.Guard"},
		{jaasFileKey, "/jaas"}, {"response.http.headers.config", "drop X: 1"}, {"response.http.headers.config", "add X"},
	} {
		if _, report := parse(props{c[0]: c[1]}); len(report.Problems) != 1 || report.Problems[0].Key != c[0] {
			t.Errorf("%q: got %v", c, report.Problems)
		}
	}
}

func TestOpenListenerChecksTheHostOfAPagesWrites(t *testing.T) {
	s, _ := parse(props{"rest.advertised.host.name": "w1.corp.example"})
	a := api{prepared: &prepared{Settings: s}, endpoint: s.main()[0]}
	for _, c := range []struct {
		method, host, origin string
		refused              bool
	}{
		{"PUT", "other.example", "http://other.example", true},
		{"PUT", "other.example", "https://other.example", false}, // behind a proxy with TLS
		{"PUT", "other.example", "", false},
		{"GET", "other.example", "", false},
		{"PUT", "w1.corp.example", "http://w1.corp.example", false},
	} {
		r := httptest.NewRequest(c.method, "http://"+c.host+"/", nil)
		r.Header.Set("Origin", c.origin)
		if a.mayBeRebound(r) != c.refused {
			t.Errorf("%+v", c)
		}
	}
}

func TestBasicAuthNeverFallsOpen(t *testing.T) {
	for _, variable := range javaOptionVariables {
		t.Setenv(variable, "")
	}
	s, _ := parse(props{"rest.extension.classes": basicExtension})
	if _, err := s.prepare(); err == nil || !strings.Contains(err.Error(), "no password file") {
		t.Errorf("got %v", err)
	}
	entry := func(modules string) string {
		return "// KafkaConnect {};\nOther { x required; };\nKafkaConnect { " + modules + " };"
	}
	module := func(passwords string) string {
		return fmt.Sprintf("%s required /* file=no */ file = %q ;", loginModule, writeFile(t, passwords))
	}
	for jaas, want := range map[string]string{
		entry(module("ann=a")):                    "map[ann:a] <nil>",
		entry(module("# nobody")):                 "at least one user",
		entry(module("ann=a\nbob")):               "a password for each",
		entry(module("ann=a") + "Ldap required;"): "several login modules",
		entry("com.example.Ldap required;"):       `"com.example.Ldap" cannot run here`,
		entry(loginModule + " required;"):         "names no password file",
		"KafkaClient { x required; };":            "no complete entry",
	} {
		t.Setenv("KAFKA_OPTS", "-Xmx1g -D"+jaasFileKey+"="+writeFile(t, jaas)+" -Da=b")
		if got := fmt.Sprint(s.auth.load()); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", jaas, got, want)
		}
	}
}

func FuzzJAAS(f *testing.F) {
	f.Add("KafkaConnect { " + loginModule + ` required file="/p"; };`)
	f.Add(`KafkaConnect{/*"`)
	f.Fuzz(func(t *testing.T, jaas string) {
		if path, err := passwordFileIn(jaas); err == nil && (path == "" || !strings.Contains(jaas, loginModule)) {
			t.Fatalf("got %q", path)
		}
	})
}

func FuzzHeaderRules(f *testing.F) {
	f.Add(`add A: 1,"set B: 2, 3",addDate C: -5`)
	f.Fuzz(func(t *testing.T, text string) {
		rules, _ := parseHeaderRules(text)
		for _, rule := range rules {
			if !httpguts.ValidHeaderFieldName(rule.name) || strings.ContainsAny(rule.value, "\r\n") {
				t.Fatalf("got %+v", rule)
			}
		}
	})
}
