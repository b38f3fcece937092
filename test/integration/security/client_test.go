//go:build integration

package security_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/admin"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/producer"
	"github.com/penstock-connect/penstock/test/rig"
)

type props = map[string]string

// on returns the settings for a listener, with each of more laid over them.
func on(listener, protocol string, more ...props) props {
	all := props{"bootstrap.servers": broker.ListenerBootstrap(listener), "security.protocol": protocol, "socket.connection.setup.timeout.ms": "30000"}
	for _, m := range more {
		maps.Copy(all, m)
	}
	return all
}

func trusting(name string) props {
	return props{"ssl.truststore.location": store(name), "ssl.truststore.password": password}
}

func user(mechanism, secret string) props {
	module := "scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		module = "plain.PlainLoginModule"
	}
	return props{"sasl.mechanism": mechanism, "sasl.jaas.config": fmt.Sprintf(`%s%s required username="worker" password=%q;`, modules, module, secret)}
}

func oidc(id, secret, scope string) props {
	return props{
		"sasl.mechanism":                      "OAUTHBEARER",
		"sasl.login.callback.handler.class":   modules + "oauthbearer.OAuthBearerLoginCallbackHandler",
		"sasl.oauthbearer.token.endpoint.url": provider.URL + "/token",
		"sasl.jaas.config":                    fmt.Sprintf(`%soauthbearer.OAuthBearerLoginModule required clientId=%q clientSecret=%q scope=%q;`, modules, id, secret, scope),
	}
}

// inline returns a key and a certificate as one-line PEM.
func inline(t *testing.T, key, certificate string) props {
	text := func(name string) string {
		content, err := os.ReadFile(store(name))
		rig.Check(t, err)
		return strings.ReplaceAll(string(content), "\n", " ")
	}
	return props{
		"ssl.keystore.type": "PEM", "ssl.keystore.key": text(key), "ssl.key.password": password,
		"ssl.keystore.certificate.chain": text(certificate), "ssl.truststore.certificates": text("ca.pem"),
	}
}

func open(t *testing.T, settings props) (context.Context, *cluster.Client, *producer.Writer) {
	parsed, err := kafka.ParseSettings(settings)
	rig.Check(t, err)
	client, err := cluster.NewClient(parsed, nil)
	rig.Check(t, err)
	t.Cleanup(client.Close)
	create := func(ctx context.Context, topic string) error { return admin.AutoCreateTopic(ctx, client, topic) }
	writer := producer.NewWriter(client, &producer.Settings{Connection: *parsed}, producer.Options{CreateTopic: create})
	t.Cleanup(writer.Close)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return ctx, client, writer
}

func TestRecordsFlow(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]props{
		"TLS, JKS":           on("TLS", "SSL", trusting("trust.jks")),
		"TLS, PKCS12":        on("TLS", "SSL", trusting("trust.p12"), props{"ssl.truststore.type": "PKCS12"}),
		"TLS 1.2, PEM":       on("TLS", "SSL", props{"ssl.truststore.location": store("ca.pem"), "ssl.enabled.protocols": "TLSv1.2"}),
		"no host name check": on("MISNAMED", "SSL", trusting("trust.jks"), props{"ssl.endpoint.identification.algorithm": ""}),
		"mutual, JKS": on("MUTUAL", "SSL", trusting("trust.jks"),
			props{"ssl.keystore.location": store("client.jks"), "ssl.keystore.password": password, "ssl.key.password": "key-" + password}),
		"mutual, PKCS12":       on("MUTUAL", "SSL", trusting("trust.p12"), props{"ssl.keystore.location": store("client.p12"), "ssl.keystore.password": password}),
		"mutual, PEM":          on("MUTUAL", "SSL", inline(t, "client.key", "client.pem")),
		"mutual, PEM in AES":   on("MUTUAL", "SSL", inline(t, "client-aes.key", "client.pem")),
		"mutual, PEM in 3DES":  on("MUTUAL", "SSL", inline(t, "client-3des.key", "client.pem")),
		"PLAIN":                on("LOGIN", "SASL_SSL", trusting("trust.jks"), user("PLAIN", password)),
		"SCRAM-SHA-256":        on("LOGIN", "SASL_SSL", trusting("trust.jks"), user("SCRAM-SHA-256", password)),
		"SCRAM-SHA-512":        on("LOGIN", "SASL_SSL", trusting("trust.jks"), user("SCRAM-SHA-512", password)),
		"OAUTHBEARER, by OIDC": on("LOGIN", "SASL_SSL", trusting("trust.jks"), oidc("worker", password, "kafka")),
	} {
		t.Run(name, func(t *testing.T) {
			ctx, _, writer := open(t, settings)
			topic := rig.Name("t")
			rig.Check(t, writer.Send(ctx, producer.Message{Topic: topic, Value: []byte(name)}))
			records, err := broker.WaitRecords(topic, 1, rig.ReadCommitted)
			if rig.Check(t, err); len(records) != 1 || string(records[0].Value) != name {
				t.Errorf("the topic holds %v", records)
			}
		})
	}
}

// Not parallel, so that the allocations are its own.
func TestMistakesFailAtOnceWithTheCause(t *testing.T) {
	const wrong = "wrong-s3cret"
	trust := trusting("trust.jks")
	for name, c := range map[string]struct {
		settings props
		want     string
	}{
		"wrong PLAIN password":     {on("LOGIN", "SASL_SSL", trust, user("PLAIN", wrong)), "Invalid username or password"},
		"wrong SCRAM password":     {on("LOGIN", "SASL_SSL", trust, user("SCRAM-SHA-512", wrong)), "refused the SCRAM-SHA-512 login"},
		"wrong client secret":      {on("LOGIN", "SASL_SSL", trust, oidc("worker", wrong, "kafka")), "invalid_client"},
		"token for someone else":   {on("LOGIN", "SASL_SSL", trust, oidc("worker", password, "other")), "refused the OAUTHBEARER login"},
		"mechanism not offered":    {on("SHORT", "SASL_PLAINTEXT", user("PLAIN", password)), "sasl.mechanism"},
		"untrusted certificate":    {on("TLS", "SSL", trusting("stranger.pem")), "not trusted"},
		"wrong host name":          {on("MISNAMED", "SSL", trust), "another host name"},
		"no client certificate":    {on("MUTUAL", "SSL", trust), "client certificate"},
		"the same with TLS 1.2":    {on("MUTUAL", "SSL", trust, props{"ssl.protocol": "TLSv1.2"}), "client certificate"},
		"a stranger's certificate": {on("MUTUAL", "SSL", inline(t, "stranger.key", "stranger.pem")), "client certificate"},
		"plaintext to a TLS port":  {on("TLS", "PLAINTEXT"), "speaks TLS, and security.protocol is PLAINTEXT"},
		"TLS to a plaintext port":  {on("CLIENT", "SSL", trust), "does not speak TLS"},
		"no login":                 {on("LOGIN", "SSL", trust), "wants a SASL login"},
		"a login nobody asked for": {on("TLS", "SASL_SSL", trust, user("PLAIN", password)), "expects no SASL login"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, client, writer := open(t, c.settings)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, asking := client.Cluster(ctx) // does not retry
			if connect.IsRetriable(asking) {
				t.Fatalf("taken for a passing fault: %v", asking)
			}
			writing := writer.Send(ctx, producer.Message{Topic: "never"})
			runtime.ReadMemStats(&after)
			for _, err := range []error{asking, writing} {
				if text := fmt.Sprint(err); connect.IsRetriable(err) || !strings.Contains(text, c.want) || strings.Contains(text, "s3cret") {
					t.Errorf("want a lasting error with %q, got %v", c.want, err)
				}
			}
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 16<<20 {
				t.Errorf("%d bytes were allocated", allocated)
			}
			t.Log(asking)
		})
	}
}

func TestConnectionsOutliveTheirLogin(t *testing.T) {
	t.Parallel()
	for name, login := range map[string]props{"SCRAM": user("SCRAM-SHA-512", password), "OAUTHBEARER": oidc("brief", password, "kafka")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, client, first := open(t, on("SHORT", "SASL_PLAINTEXT", login))
			topic := rig.Name("t")
			rig.Check(t, broker.CreateTopic(topic, 1, nil))
			rig.Check(t, first.Send(ctx, producer.Message{Topic: topic})) // waits out the broker's own start
			// With this backoff, a single dropped connection outlasts the test.
			var settings producer.Settings
			rig.Check(t, connect.Parse(settings.Declare, props{"retry.backoff.ms": "3600000", "retry.backoff.max.ms": "3600000"}, nil).Err())
			writer := producer.NewWriter(client, &settings, producer.Options{})
			defer writer.Close()
			for range 2 {
				rig.Check(t, writer.Send(ctx, producer.Message{Topic: topic}))
				outlastALogin(t)
			}
			rig.Check(t, writer.Send(ctx, producer.Message{Topic: topic}))
			if name == "OAUTHBEARER" && issued.Load() < 2 {
				t.Error("the token was never renewed")
			}
		})
	}
}
