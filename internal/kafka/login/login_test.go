package login

import (
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

const secret = "s3cret"

type values = map[string]string

func newLogin(given values, servers ...string) (*Login, error) {
	var s Settings
	if err := connect.Parse(s.Declare, given, nil).Err(); err != nil {
		return nil, err
	}
	return New(&s, servers)
}

func TestRefusalsNameTheCauseAndNoSecret(t *testing.T) {
	const user = ` required username="u" password="` + secret + `"`
	for i, c := range []struct{ mechanism, jaas, key, value, want string }{
		{"", plainModule + user + ";", "", "", "Kerberos"},
		{"GSSAPI", "com.sun.security.auth.module.Krb5LoginModule required;", "", "", "Kerberos"},
		{"DIGEST-MD5", "", "", "", "DIGEST-MD5"},
		{"PLAIN", "", "", "", "sasl.jaas.config is needed"},
		{"PLAIN", "com.example.VaultLoginModule" + user + ";", "", "", "com.example.VaultLoginModule"},
		{"PLAIN", secret + user + ";", "", "", "[hidden]"},
		{"PLAIN", plainModule + user, "", "", "semicolon"},
		{"PLAIN", plainModule + user + "; " + secret, "", "", "one login module"},
		{"PLAIN", plainModule + " required password " + secret + ";", "", "", "near character"},
		{"PLAIN", plainModule + ` required password="` + secret + ";", "", "", "double quotes"},
		{"PLAIN", plainModule + ` required password="` + secret + `";`, "", "", "username"},
		{"PLAIN", plainModule + user + ";", "sasl.client.callback.handler.class", "com.example.Handler", "com.example.Handler"},
		{"PLAIN", plainModule + user + ";", "sasl.login.class", "com.example.Login", "com.example.Login"},
		{"SCRAM-SHA-512", scramModule + user + ` tokenauth="true";`, "", "", "delegation"},
		{"SCRAM-SHA-256", scramModule + user + ";", loginHandlerKey, googleHandler, googleHandler},
		{"OAUTHBEARER", bearerModule + " required;", "", "", oidcHandler},
		{"OAUTHBEARER", bearerModule + " required;", loginHandlerKey, "io.example.Handler", "io.example.Handler"},
		{"OAUTHBEARER", bearerModule + " required;", loginHandlerKey, oidcHandler, endpointKey},
		{"OAUTHBEARER", bearerModule + ` required extension_auth="` + secret + `";`, loginHandlerKey, googleHandler, "extension_"},
		{"AWS_MSK_IAM", awsModule + ` required awsRoleSecretAccessKey="` + secret + `";`, "", "", "awsRoleAccessKeyId"},
	} {
		_, err := newLogin(values{"sasl.mechanism": c.mechanism, jaasKey: c.jaas, c.key: c.value})
		if text := fmt.Sprint(err); !strings.Contains(text, c.want) || strings.Contains(text, secret) {
			t.Errorf("case %d: got %v, want %q", i, err, c.want)
		}
	}
}
