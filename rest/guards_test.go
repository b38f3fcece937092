package rest

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"
)

func login(user, password string) props {
	return props{"Authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// examplePath fills a route's parameters in.
func examplePath(rt route) string {
	return rt.method + " " + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(rt.pattern, "0")
}

func TestJavasBasicAuthHoldsOnEveryRouteAndAcrossWorkers(t *testing.T) {
	t.Parallel()
	jaas := fmt.Sprintf("KafkaConnect {\r\n  %s required\r\n  file=%q;\r\n};", loginModule, writeFile(t, "ann: s3:cret\nbob=other\n"))
	broker, secured := startKafka(t), props{"rest.extension.classes": basicExtension, jaasFileKey: writeFile(t, jaas)}
	leader, follower := startNode(t, broker, secured), startNode(t, broker, secured)
	for _, rt := range routes() {
		if rt.audience == workers {
			continue
		}
		for _, header := range []props{nil, login("ann", "other"), login("eve", ""), {"Authorization": "Basic !"}} {
			if got := leader.with(header).expect(examplePath(rt), "{}", 401); got.header.Get("WWW-Authenticate") == "" {
				t.Errorf("%s does not ask for a login", rt.pattern)
			}
		}
	}
	ann := follower.with(login("ann", "s3:cret"))
	// With two connectors, the follower owns one and has to send its tasks to the leader.
	for _, name := range []string{"a", "b"} {
		ann.expect("PUT /connectors/"+name+"/config", oneConfig, 201)
		ann.await("/connectors/"+name+"/status", taskRunning)
	}
	check(t, CheckHealth(t.Context(), boundSettings(follower)))

	forged := props{signatureHeader: base64.StdEncoding.EncodeToString(make([]byte, 32)), algorithmHeader: "HmacSHA256"}
	for line, body := range map[string]string{"POST /connectors/a/tasks": `[{},{}]`, "PUT /connectors/a/fence": ""} {
		leader.expect(line, body, 400)
		leader.with(forged).expect(line, body, 403)
	}
	ann.expect("GET /connectors/a", "", 200, `"tasks":[{"connector":"a","task":0}]`)
}

// boundSettings are a node's settings with the port that it got.
func boundSettings(n node) *Settings {
	settings := *n.settings
	settings.listeners = []endpoint{n.server.bound[0].endpoint}
	return &settings
}

func TestOtherOriginsChangeNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), props{originsKey: "*, https://*.corp.example", methodsKey: "GET,PUT,POST", hostsKey: "connect.corp.example"})
	for _, rt := range routes() {
		if !isRead(rt.method) {
			n.with(props{"Origin": "https://other.example"}).expect(examplePath(rt), oneConfig, 403, originsKey)
			n.with(props{"Origin": "null"}).expect(examplePath(rt), oneConfig, 403)
			n.with(props{"Sec-Fetch-Site": "same-site"}).expect(examplePath(rt), oneConfig, 403)
			rebound := props{"Host": "other.example:8083", "Origin": "http://other.example:8083"}
			n.with(rebound).expect(examplePath(rt), oneConfig, 403, hostsKey)
		}
	}
	n.with(props{"Host": "other.example"}).expect("GET /connectors", "", 403, hostsKey)
	for _, host := range []string{"localhost:1", "[::1]:8083", "Connect.corp.example."} {
		n.with(props{"Host": host}).expect("GET /connectors", "", 200, "[]")
	}

	h := n.with(props{"Origin": "https://other.example"}).expect("GET /connectors", "", 200).header
	if h.Get("Access-Control-Allow-Origin") != "https://other.example" || h.Get("Access-Control-Allow-Credentials") != "" {
		t.Errorf("* should allow reads, with no login: %v", h)
	}
	n.with(props{"Origin": "https://other.example", "Access-Control-Request-Method": "PUT"}).expect("OPTIONS /connectors/a/config", "", 403)

	const ui = "https://ui.corp.example"
	h = n.with(props{"Origin": ui, "Access-Control-Request-Method": "PUT"}).expect("OPTIONS /connectors/a/config", "", 200).header
	if h.Get("Access-Control-Allow-Origin") != ui || h.Get("Access-Control-Allow-Methods") != "GET,PUT,POST" {
		t.Errorf("got %v", h)
	}
	n.with(props{"Origin": ui}).expect("PUT /connectors/a/config", oneConfig, 201)
	n.with(props{"Origin": ui}).expect("DELETE /connectors/a", "", 403)
	n.with(props{"Origin": n.url, "Sec-Fetch-Site": "same-origin"}).expect("DELETE /connectors/a", "", 204)
}

func TestBodySizeLimit(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), props{"rest.max.request.bytes": "100000"})
	full := oneConfig + strings.Repeat(" ", 100000-len(oneConfig))
	for range 2 * maxLargeBodies { // each gives its turn back
		n.expect("PUT /connector-plugins/OneRecord/config/validate", full, 200)
	}
	n.expect("PUT /connectors/a/config", full+" ", 413, "rest.max.request.bytes")

	const head = "POST /connectors HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
	for _, request := range []string{
		head + "Content-Length: 1000000000000\r\n\r\n",
		head + "Content-Length: 100001\r\n\r\n" + full + " ",
		head + "Transfer-Encoding: chunked\r\n\r\n" + fmt.Sprintf("%x\r\n%s \r\n0\r\n\r\n", len(full)+1, full),
	} {
		expectThenHangUp(t, n.sendRaw(request), `"error_code":413`)
	}
}

func TestSlowAndIdleClientsAreCutOff(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), props{"rest.client.timeout.ms": "2000"})
	wants := map[net.Conn]string{}
	for request, want := range map[string]string{
		"":                            "",
		"GET / HTTP/1.1\r\nHost: loc": "",
		"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n":                                  "200 OK",
		"POST /connectors HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{": `"error_code":408`,
	} {
		wants[n.sendRaw(request)] = want
	}
	for conn, want := range wants {
		expectThenHangUp(t, conn, want)
	}
}

func (n node) sendRaw(request string) net.Conn {
	n.t.Helper()
	conn := dial(n.t, n.server.bound[0].hostPort())
	_, err := io.WriteString(conn, request)
	check(n.t, err)
	return conn
}

func expectThenHangUp(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	if got, err := io.ReadAll(conn); err != nil || !strings.Contains(string(got), want) {
		t.Errorf("got %q, %v; want %s", got, err, want)
	}
}
