package kafka

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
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
	r := newWriteRig(t, standin.KafkaOptions{Extra: options})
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
				refuseLogin(r.kafka)
			}
			s, err := ParseSettings(propertiesOf("bootstrap.servers="+r.kafka.Addr(), "security.protocol="+c.protocol, "sasl.mechanism="+c.mechanism, c.trust, jaas))
			if err != nil {
				t.Fatal(err)
			}
			client, err := NewClient(s, nil)
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			w := client.NewWriter(new(ProducerSettings), WriterOptions{})
			defer w.Close()
			if err = w.Send(r.ctx, Message{Topic: "t"}); c.want != "" {
				mentions(t, err, c.want)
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
