package login

import (
	"fmt"
	"maps"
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

var jaasForms = map[string]values{
	`M required username="u" password="p";`:                      {"username": "u", "password": "p"},
	`  M   REQUIRED  username = 'u'   password='p"q' ; `:         {"username": "u", "password": `p"q`},
	"M required\n\tusername=\"$ConnectionString\" \\\n x=y.z;":   {"username": "$ConnectionString", "x": "y.z"},
	`M required password="a\"b\\c;d=e //f" serviceName="kafka";`: {"password": `a"b\c;d=e //f`, "serviceName": "kafka"},
	`M optional /* note */ p="\t\101\qé" // note` + "\n;":        {"p": "\tAqé"},
	`M required;`:      {},
	`M required p="";`: {"p": ""},
}

func TestJAASForms(t *testing.T) {
	for text, want := range jaasForms {
		if got, err := parseJAAS(text); err != nil || got.module != "M" || !maps.Equal(got.options, want) {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
}

func FuzzJAAS(f *testing.F) {
	for text := range jaasForms {
		f.Add(text)
	}
	f.Add(`M required p="\`)
	f.Fuzz(func(t *testing.T, text string) {
		if entry, err := parseJAAS(text); err == nil && entry.module == "" {
			t.Error("an entry without a module")
		}
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
		if entry, err := parseJAAS(`M required p="` + quoted + `";`); err != nil || entry.options["p"] != text {
			t.Errorf("%q came back as %q, %v", text, entry.options, err)
		}
	})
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
