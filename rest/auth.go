package rest

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/conffile"
)

const (
	passwordFileKey = "rest.basic.auth.file"
	jaasFileKey     = "java.security.auth.login.config"
	javaAuthPackage = "org.apache.kafka.connect.rest.basic.auth.extension."
	basicExtension  = javaAuthPackage + "BasicAuthSecurityRestExtension"
)

// javaOptionVariables are where Kafka's scripts and images take JVM options from.
var (
	javaOptionVariables = []string{"JAVA_TOOL_OPTIONS", "JAVA_OPTS", "KAFKA_OPTS", "EXTRA_ARGS"}
	jaasOption          = regexp.MustCompile(`-D` + regexp.QuoteMeta(jaasFileKey) + `==?["']?(?:file:)?([^\s"']+)`)
)

type authSettings struct {
	passwordFile, jaasFile string
	extensions             []string
}

func (a *authSettings) declare(c *connect.Config) {
	c.String(&a.passwordFile, passwordFileKey, "A properties file of user=password lines. Setting it turns Basic authentication on.")
	c.List(&a.extensions, "rest.extension.classes",
		"Only Kafka's BasicAuthSecurityRestExtension, which turns Basic authentication on. Any other class stops start-up.").
		Validate(checkExtensions)
	c.String(&a.jaasFile, jaasFileKey,
		"The JAAS file whose KafkaConnect entry names that extension's password file. Unset: the -D option of this name in KAFKA_OPTS.")
	c.Check(func() error {
		if a.jaasFile != "" && (a.passwordFile != "" || !a.enabled()) {
			return fmt.Errorf("%s counts only with rest.extension.classes=%s and without %s: remove one, or add the extension",
				jaasFileKey, basicExtension, passwordFileKey)
		}
		return nil
	}, jaasFileKey, "rest.extension.classes")
}

func checkExtensions(list string) error {
	for _, class := range connect.SplitList(list) {
		if class != "" && !slices.Contains([]string{basicExtension, "BasicAuthSecurityRestExtension", "BasicAuthSecurity"}, class) {
			return fmt.Errorf("the Java class %s cannot run here, and may be guarding the API: remove it, and use %s, client certificates or a proxy",
				class, passwordFileKey)
		}
	}
	return nil
}

func (a *authSettings) enabled() bool {
	return a.passwordFile != "" || strings.Join(a.extensions, "") != ""
}

// logins maps users to passwords. It is nil if Basic authentication is off.
type logins map[string]string

func (a *authSettings) load() (logins, error) {
	if !a.enabled() {
		return nil, nil
	}
	path, err := a.findPasswordFile()
	if err != nil {
		return nil, err
	}
	users, err := conffile.ReadProperties(path)
	if err != nil {
		return nil, fmt.Errorf("read the password file for Basic authentication: %w", err)
	}
	// The names are not shown: a stray line may be part of a password.
	if len(users) == 0 || slices.Contains(slices.Collect(maps.Values(users)), "") {
		return nil, fmt.Errorf("the password file %s needs at least one user, and a password for each: write user=password lines", path)
	}
	return users, nil
}

func (a *authSettings) findPasswordFile() (string, error) {
	if a.passwordFile != "" {
		return a.passwordFile, nil
	}
	fromOptions := ""
	for _, variable := range javaOptionVariables {
		for _, match := range jaasOption.FindAllStringSubmatch(os.Getenv(variable), -1) {
			fromOptions = match[1]
		}
	}
	path := cmp.Or(a.jaasFile, fromOptions)
	if path == "" {
		return "", errors.New("rest.extension.classes turns Basic authentication on, but no password file is named: set " +
			passwordFileKey + ", or put -D" + jaasFileKey + "=FILE in KAFKA_OPTS")
	}
	text, err := conffile.ReadText(path)
	if err != nil {
		return "", fmt.Errorf("read the JAAS file: %w", err)
	}
	passwordFile, err := passwordFileIn(text)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return passwordFile, nil
}

func (l logins) admits(r *http.Request) bool {
	if l == nil {
		return true
	}
	user, password, _ := r.BasicAuth()
	want, known := l[user]
	given, wanted := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(want))
	return subtle.ConstantTimeCompare(given[:], wanted[:]) == 1 && known
}

// sign gives a request that the worker makes for itself a login from the file.
func (l logins) sign(r *http.Request) {
	if len(l) > 0 {
		user := slices.Min(slices.Collect(maps.Keys(l)))
		r.SetBasicAuth(user, l[user])
	}
}
