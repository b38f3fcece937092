package transport_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestSecureConnectionsAndMismatches(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its loopback certificate
	donor.Close()
	trust := "ssl.truststore.certificates=" + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))
	options := []kfake.Opt{kfake.TLS(donor.TLS), kfake.EnableSASL()}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		options = append(options, kfake.Superuser(mechanism, "u", "p"))
	}
	r := kafkatest.New(t, standin.KafkaOptions{Extra: options})
	const jaas = `sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="u" password="p";`
	for _, c := range []struct {
		protocol, mechanism, trust string
		want                       string
	}{
		{"SASL_SSL", "PLAIN", trust, ""},
		{"SASL_SSL", "SCRAM-SHA-256", trust, ""},
		{"sasl_ssl", "SCRAM-SHA-512", trust, ""},
		{"SASL_SSL", "PLAIN", trust, "check sasl.jaas.config: Invalid password"},
		{"SASL_SSL", "PLAIN", "", "not trusted"},
		{"PLAINTEXT", "", "", "speaks TLS"},
		{"SSL", "", trust, "wants a SASL login"},
	} {
		t.Run(fmt.Sprint(c.protocol, c.mechanism, c.want), func(t *testing.T) {
			if strings.Contains(c.want, "password") {
				refuseLogin(r.Kafka)
			}
			s, err := kafka.ParseSettings(kafkatest.Properties("bootstrap.servers="+r.Kafka.Addr(), "security.protocol="+c.protocol, "sasl.mechanism="+c.mechanism, c.trust, jaas))
			if err != nil {
				t.Fatal(err)
			}
			client, err := cluster.NewClient(s, nil)
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			w := producer.NewWriter(client, new(producer.Settings), producer.Options{CreateTopic: func(ctx context.Context, topic string) error { return admin.AutoCreateTopic(ctx, client, topic) }})
			defer w.Close()
			if err = w.Send(r.Ctx, producer.Message{Topic: "t"}); c.want != "" {
				kafkatest.Mentions(t, err, c.want)
			}
			if connect.IsRetriable(err) || c.want == "" && err != nil {
				t.Error(err)
			}
		})
	}
}

// refuseLogin answers the next login as a real broker does; the stand-in would only hang up.
func refuseLogin(k *standin.Kafka) {
	k.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		reply := &kmsg.SASLAuthenticateResponse{Version: request.GetVersion(), ErrorCode: kerr.SaslAuthenticationFailed.Code, ErrorMessage: new("Invalid password")}
		return reply, nil, true
	})
}

// scriptLogins has the stand-in answer logins with refusal(n), where n counts
// them from 1 and "" accepts. It returns a client that logs in, and the count.
func scriptLogins(r *kafkatest.Rig, sessionMillis int64, refusal func(n int32) string) (*cluster.Client, *atomic.Int32) {
	logins := new(atomic.Int32)
	r.Kafka.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		return &kmsg.SASLHandshakeResponse{Version: request.GetVersion(), SupportedMechanisms: []string{"PLAIN"}}, nil, true
	})
	r.Kafka.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		reply := &kmsg.SASLAuthenticateResponse{Version: request.GetVersion(), SessionLifetimeMillis: sessionMillis}
		if words := refusal(logins.Add(1)); words != "" {
			reply.ErrorCode, reply.ErrorMessage = kerr.SaslAuthenticationFailed.Code, &words
		}
		return reply, nil, true
	})
	s, err := kafka.ParseSettings(kafkatest.Properties("bootstrap.servers="+r.Kafka.Addr(), "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN",
		`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password="p";`))
	r.Must(err)
	client, err := cluster.NewClient(s, nil)
	r.Must(err)
	r.Cleanup(client.Close)
	return client, logins
}

func TestARefusedSecondLoginIsRetriedOnANewConnection(t *testing.T) {
	t.Parallel()
	r := kafkatest.New(t, standin.KafkaOptions{})
	client, logins := scriptLogins(r, 100, func(n int32) string {
		return map[int32]string{2: "Cannot change principals during re-authentication"}[n]
	})
	r.Until("a login after the refused one", func() bool {
		_, err := client.Cluster(r.Ctx)
		r.Must(err)
		return logins.Load() > 2
	})
}

func TestTooManyConnectsIsRetried(t *testing.T) {
	t.Parallel()
	r := kafkatest.New(t, standin.KafkaOptions{})
	client, _ := scriptLogins(r, 0, func(n int32) string { return map[int32]string{1: "[446c81dc]: Too many connects"}[n] })
	_, err := client.Cluster(r.Ctx)
	if kafkatest.Mentions(t, err, "Too many connects"); !connect.IsRetriable(err) || strings.Contains(err.Error(), "sasl.jaas.config") {
		t.Fatal(err)
	}
	_, err = client.Cluster(r.Ctx)
	r.Must(err)
}
