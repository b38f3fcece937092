package kafka

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
)

// Settings says how to reach a cluster and log in to it.
type Settings struct {
	Servers        []string
	ClientID       string
	RequestTimeout time.Duration

	SetupTimeout              time.Duration // for connecting and logging in
	MaxIdle                   time.Duration // of a connection
	MetadataMaxAge            time.Duration
	Backoff, MaxBackoff       time.Duration
	SendBuffer, ReceiveBuffer int
	Security                  Security
}

// Declare declares the connection and security keys. The caller sees to it
// that bootstrap.servers is set.
func (s *Settings) Declare(c *connect.Config) {
	c.List(&s.Servers, "bootstrap.servers", "Brokers to ask first, as host:port.").Validate(checkServers)
	c.String(&s.ClientID, "client.id", "The name that brokers log and apply quotas to.")
	c.Millis(&s.RequestTimeout, "request.timeout.ms", "Longest wait for a broker's answer before reconnecting.").
		Default("30000").AtLeast(1).AtMost(math.MaxInt32)
	c.Millis(&s.SetupTimeout, "socket.connection.setup.timeout.ms", "Longest wait to connect and log in.").
		Default("10000").AtLeast(1)
	c.Millis(&s.MaxIdle, "connections.max.idle.ms", "Closes unused connections sooner than the usual minute.")
	c.Millis(&s.MetadataMaxAge, "metadata.max.age.ms", "How soon added partitions are noticed.").
		Default("300000").AtLeast(0)
	c.Millis(&s.Backoff, "retry.backoff.ms", "First wait before a retry; it doubles each time.").Default("100").AtLeast(0)
	c.Millis(&s.MaxBackoff, "retry.backoff.max.ms", "Longest wait before a retry.").Default("1000").AtLeast(0)
	c.Int(&s.SendBuffer, "send.buffer.bytes", "Socket send buffer; -1 lets the system tune it.").Default("-1").AtLeast(-1)
	c.Int(&s.ReceiveBuffer, "receive.buffer.bytes", "Socket receive buffer; -1 lets the system tune it.").Default("-1").AtLeast(-1)
	s.Security.declare(c)

	DeclareNoEffect(c, "reconnecting follows retry.backoff.ms", "reconnect.backoff.ms", "reconnect.backoff.max.ms")
	DeclareNoEffect(c, "socket.connection.setup.timeout.ms applies to every attempt", "socket.connection.setup.timeout.max.ms")
	DeclareNoEffect(c, "every address of a host is tried", "client.dns.lookup")
	DeclareNoEffect(c, "bootstrap.servers is asked again whenever no known broker answers",
		"metadata.recovery.strategy", "metadata.recovery.rebootstrap.trigger.ms")
	DeclareNoEffect(c, "retriable errors are retried for as long as they last", "retries")
	DeclareNoEffect(c, "request.timeout.ms bounds each call", "default.api.timeout.ms")
	DeclareNoEffect(c, "metrics are served at /metrics", "metric.reporters", "metrics.num.samples",
		"metrics.recording.level", "metrics.sample.window.ms", "enable.metrics.push", "auto.include.jmx.reporter")
}

// DeclareNoEffect declares keys that are accepted and ignored, for one reason.
func DeclareNoEffect(c *connect.Config, reason string, names ...string) {
	for _, name := range names {
		c.NoEffect(name, reason)
	}
}

// ParseSettings parses client properties and ignores keys it does not know.
func ParseSettings(props map[string]string) (*Settings, error) {
	s := new(Settings)
	if last := lastPlain.Load(); last != nil && maps.Equal(last.props, props) {
		*s = last.settings
	} else if err := connect.Parse(s.Declare, props, nil).Err(); err != nil {
		return nil, err
	} else if s.Security.IsPlain() {
		lastPlain.Store(&parsedSettings{maps.Clone(props), *s})
	}
	s.Servers = slices.Clone(s.Servers)
	return s, nil
}

// lastPlain saves parsing the worker's own cluster again for each connector.
var lastPlain atomic.Pointer[parsedSettings]

type parsedSettings struct {
	props    map[string]string
	settings Settings
}

// IsConnectionKey reports whether name says how to reach a cluster or log in
// to it, as opposed to what a producer or consumer does there. client.id does
// not count, since it names one client.
func IsConnectionKey(name string) bool {
	family, _, _ := strings.Cut(name, ".")
	if name != family && slices.Contains([]string{"security", "ssl", "sasl"}, family) {
		return true
	}
	return name != "client.id" && declaredKeys()[name]
}

var declaredKeys = sync.OnceValue(func() map[string]bool {
	keys := map[string]bool{}
	for _, d := range connect.Parse(new(Settings).Declare, nil, nil).Definitions {
		keys[d.Name] = true
	}
	return keys
})

func checkServers(text string) error {
	for _, address := range addresses(connect.SplitList(text)) {
		host, port, _ := net.SplitHostPort(address)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" || strings.ContainsAny(host, " \"'/@") {
			return errors.New("use host:port, with commas between brokers")
		}
	}
	return nil
}

// addresses drops blank entries and listener names such as SASL_SSL://.
func addresses(servers []string) []string {
	var found []string
	for _, server := range servers {
		if _, rest, ok := strings.Cut(server, "://"); ok {
			server = rest
		}
		if server != "" {
			found = append(found, server)
		}
	}
	return found
}

// WithDefaults returns a copy that is usable even if s was never parsed.
func (s *Settings) WithDefaults() Settings {
	f := *s
	if f.SetupTimeout == 0 {
		connect.Parse(f.Declare, nil, nil)
	}
	f.Servers = addresses(s.Servers)
	f.ClientID = cmp.Or(s.ClientID, "penstock")
	f.RequestTimeout = cmp.Or(s.RequestTimeout, f.RequestTimeout)
	if f.MaxIdle <= 0 || f.MaxIdle > time.Minute {
		f.MaxIdle = time.Minute
	}
	return f
}

// RetryDelay is the wait after the given number of failures in a row.
func (s *Settings) RetryDelay(failures int) time.Duration {
	backoff := signal.Backoff{First: max(s.Backoff, time.Millisecond), Longest: min(max(s.MaxBackoff, time.Millisecond), time.Hour)}
	return backoff.Delay(failures)
}
