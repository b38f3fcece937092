package rest

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestAnyNameWorksThroughAFollower(t *testing.T) {
	t.Parallel()
	broker := startKafka(t)
	startNode(t, broker, nil)
	follower := startNode(t, broker, nil)
	for _, name := range []string{"a/b c", "100%2F%", "é😀?#+;", "..", `<b>"\`, "tasks-0"} {
		quoted, _ := json.Marshal(name)
		path := connectorPath(name)
		created := follower.expect("POST /connectors", `{"name":`+string(quoted)+`,"config":`+oneConfig+`}`, 201, string(quoted))
		if got := created.header.Get("Location"); got != follower.url+path {
			t.Errorf("Location of %s is %s", name, got)
		}
		follower.expect("PATCH "+path+"/config", `{"tasks.max":2}`, 200, string(quoted))
		follower.await(path+"/status", taskRunning, `"id":1,"state":"RUNNING"`, string(quoted))
		follower.expect("POST "+path+"/tasks/0/restart", "", 204)
		follower.expect("POST "+path+"/tasks/1/restart", "", 204)
		follower.expect("DELETE "+path+"/", "", 204)
		follower.expect("DELETE "+path, "", 404)
	}
	follower.expect("PUT /connectors/a/config?forward=false", oneConfig, 409, "rebalance is expected", "Nothing was changed")
	follower.expect("GET /connectors", "", 200, "[]")
	follower.expect("PUT /connectors/a/config?forward=true", oneConfig, 201)
}

func TestUnreachableLeaderIsNamed(t *testing.T) {
	t.Parallel()
	// A listener that never accepts is like a frozen worker. A connection's own
	// port refuses others, and nobody else can take it.
	frozen, _ := listenLoopback(t)
	var attempts sync.WaitGroup
	for _, addr := range []string{frozen.Addr().String(), dial(t, frozen.Addr().String()).LocalAddr().String()} {
		broker := startKafka(t)
		startNode(t, broker, props{"rest.advertised.port": addr[strings.LastIndex(addr, ":")+1:]})
		// The wait outlasts the client time-out, which must not cost the answer.
		follower := startNode(t, broker, props{"rest.client.timeout.ms": "3000"})
		attempts.Go(func() {
			got, err := follower.try("PUT /connectors/a/config", oneConfig)
			if err != nil || got.code != 503 || !holdsAll(got.body, []string{"http://" + addr, "Nothing was changed", "rest.advertised.host.name"}) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
	attempts.Wait()
}

func TestOnlyARequestThatChangedNothingIsSentAgain(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	listener, port := listenLoopback(t)
	leader := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead {
			return
		}
		if calls.Add(1) > 1 {
			panic(http.ErrAbortHandler)
		}
		if r.URL.RawQuery != "forward=true" || r.Header.Get("Authorization") != "Bearer x" || r.Header.Get("Cookie") != "" {
			t.Errorf("got %s with %v", r.URL, r.Header)
		}
		w.WriteHeader(http.StatusConflict)
		_, _ = io.WriteString(w, `{"error_code":409,"message":"`+unsettled+`"}`)
	})
	go func() { _ = http.Serve(listener, leader) }()
	broker := startKafka(t)
	startNode(t, broker, props{"rest.advertised.port": port})
	follower := startNode(t, broker, nil).with(props{"Authorization": "Bearer x", "Cookie": "a=b"})
	follower.expect("PUT /connectors/a/config", oneConfig, 500, "127.0.0.1:"+port, "outcome is unknown")
	if calls.Load() != 2 {
		t.Errorf("the leader got %d calls, want the refused one and the lost one", calls.Load())
	}
}

func TestApplyGoesThroughTheLeader(t *testing.T) {
	t.Parallel()
	broker, secured := startKafka(t), props{passwordFileKey: writeFile(t, "ann=s3cret")}
	leader := startNode(t, broker, secured).with(login("ann", "s3cret"))
	follower := startNode(t, broker, secured)
	apply := func(tasks string) error {
		return follower.server.Apply(t.Context(), follower.worker, "a/b", props{"connector.class": "OneRecord", "tasks.max": tasks}, "STOPPED")
	}
	check(t, apply("1"))
	leader.await("/connectors/a%2Fb/status", "STOPPED")
	leader.expect("PUT /connectors/a%2Fb/resume", "", 202)
	check(t, apply("2"))
	leader.await("/connectors/a%2Fb/status", `"id":1,"state":"RUNNING"`)
	if err := apply("0"); err == nil || asError(err).Code != 400 {
		t.Errorf("got %v, want a rejection", err)
	}
}
