package rest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

func (s *oneRecord) Operations() map[string]connect.Operation {
	return map[string]connect.Operation{
		"echo": func(ctx context.Context, env connect.Env, request connect.Request) (any, error) {
			stored, err := env.Offsets.Read(ctx, connect.Fields{{Name: "p", Value: "only"}})
			if err != nil {
				return nil, err
			}
			return map[string]any{"got": request.Arguments, "at": stored[0].Get("at"), "said": []string{request.Redact("it is " + s.phrase)}, "big": int64(1<<62 + 1)}, nil
		},
		"refuse": func(context.Context, connect.Env, connect.Request) (any, error) {
			return nil, fmt.Errorf("%w: not %s", connect.ErrInvalidRequest, s.phrase)
		},
		"panic": func(context.Context, connect.Env, connect.Request) (any, error) { panic(s.phrase) },
		// It reports progress for as many milliseconds as it is told, and then fails.
		"work": func(ctx context.Context, _ connect.Env, request connect.Request) (any, error) {
			var arguments struct{ Millis int64 }
			if err := json.Unmarshal(request.Arguments, &arguments); err != nil {
				return nil, err
			}
			for start := time.Now(); time.Since(start).Milliseconds() < arguments.Millis; {
				request.Progress(connect.Progress{Step: "using " + s.phrase, Done: time.Since(start).Milliseconds(), Total: arguments.Millis})
				select {
				case <-ctx.Done():
					return nil, ctx.Err()
				case <-time.After(10 * time.Millisecond):
				}
			}
			return nil, errors.New("worked to the end")
		},
	}
}

const secretConfig = `{"connector.class":"OneRecord","phrase":"s3\"cr<et"}`

func TestAnOperationRunsOnAnyWorkerInAnyState(t *testing.T) {
	t.Parallel()
	broker := startKafka(t)
	leader := startNode(t, broker, nil)
	follower := startNode(t, broker, nil)
	leader.expect("PUT /connectors/a/config", secretConfig, 201)
	leader.await("/connectors/a/offsets", `"at"`)
	for action, state := range map[string]string{"resume": "RUNNING", "pause": "PAUSED", "stop": "STOPPED"} {
		_, err := leader.try("PUT /connectors/a/"+action, "")
		check(t, err)
		leader.await("/connectors/a/status", `"connector":{"state":"`+state)
		for _, n := range []node{leader, follower} {
			n.expect("POST /connectors/a/operations/echo", `{"x":1}`, 200,
				`{"result":{"at":1,"big":4611686018427387905,"got":{"x":1},"said":["it is [hidden]"]}}`)
		}
	}
}

func TestARefusedOperationSaysWhyAndHidesSecrets(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), props{"rest.basic.auth.file": writeFile(t, "ann=pw")})
	n.expect("POST /connectors/a/operations/echo", "", 401)
	const login = "Basic YW5uOnB3"
	n.with(props{"Authorization": login, "Origin": "http://elsewhere.test"}).expect("POST /connectors/a/operations/echo", "", 403)
	n = n.with(props{"Authorization": login})
	n.expect("POST /connectors/a/operations/echo", "", 404, "Connector a not found")
	n.expect("PUT /connectors/a/config", secretConfig, 201)
	n.expect("POST /connectors/a/operations/ecko", "", 404, "has echo, panic, refuse, work")
	n.expect("POST /connectors/a/operations/echo", "[1]", 400)
	n.expect("POST /connectors/a/operations/echo", `{"a":"`+strings.Repeat("x", smallBody)+`"}`, 413)
	n.expect("POST /connectors/a/operations/refuse", "", 400, "not [hidden]")
	n.expect("POST /connectors/a/operations/panic", "", 500, "panic in Operation panic: [hidden]")
}

func TestAnOperationOutlastsTheClientTimeout(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), props{"rest.client.timeout.ms": "1000"})
	n.expect("PUT /connectors/a/config", secretConfig, 201)
	got := n.expect("POST /connectors/a/operations/work", `{"millis":2500}`, 200, `{"progress":{"step":"using [hidden]","done":`)
	if want := `{"error":{"error_code":500,"message":"worked to the end"}}` + "\n"; !strings.HasSuffix(got.body, want) {
		t.Errorf("the reply does not end in %s:\n%s", want, got.body)
	}
}

func TestOperationsAreBoundedAndEndWithTheirClients(t *testing.T) {
	t.Parallel()
	n := startNode(t, startKafka(t), nil)
	n.expect("PUT /connectors/a/config", oneConfig, 201)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	for range 4 {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.url+"/connectors/a/operations/work", strings.NewReader(`{"millis":3600000}`))
		check(t, err)
		response, err := n.client.Do(request)
		check(t, err)
		defer response.Body.Close()
		_, err = bufio.NewReader(response.Body).ReadString('\n')
		check(t, err)
	}
	n.expect("POST /connectors/a/operations/echo", "", 429)
	leave()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		got, err := n.try("POST /connectors/a/operations/echo", "")
		check(t, err)
		if got.code == http.StatusOK {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("with the clients gone, the reply is still %v", got)
		}
	}
}
