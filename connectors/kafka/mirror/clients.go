package mirror

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/kafka/internal/copier"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
)

const offsetResetKey = "auto.offset.reset"

func declareConsumer(c *connect.Config, s *copier.Settings) {
	c.List(nil, sourcePrefix+"bootstrap.servers", "Brokers of the cluster to read, as host:port. Security settings go under "+
		"source.cluster., and any client setting under consumer. or source.consumer., of which the last wins.").Required()
	reader := readLayers(c, "source consumer", sourcePrefix, "consumer.", "source.consumer.")
	delete(reader.values, "poll.timeout.ms")
	delete(reader.values, "prefetch.maxBytes")
	if reset := reader.values[offsetResetKey]; reader.keys[offsetResetKey] == sourcePrefix+offsetResetKey &&
		!strings.EqualFold(reset, "earliest") && !strings.EqualFold(reset, "none") {
		delete(reader.values, offsetResetKey)
		c.WarnOn(sourcePrefix+offsetResetKey, "%s%s has no effect, as in Java, which takes only connection settings from that prefix: "+
			"to skip old records, set consumer.%[2]s", sourcePrefix, offsetResetKey)
	}
	if _, set := reader.values["isolation.level"]; !set {
		reader.values["isolation.level"] = "read_uncommitted"
	}
	s.Reader.Client, s.LossAdvice = reader.values, "To go on, remove auto.offset.reset=none, or stop the connector and change its offsets"
	c.Check(func() error {
		return reader.parse(c, func(c *connect.Config) {
			s.DeclareClient(c)
			c.String(nil, offsetResetKey, "").Default("earliest").Parse(func(text string) error { return parseOffsetReset(text, s) })
		})
	}, sourcePrefix+"bootstrap.servers")
}

func declareAdmin(c *connect.Config, d *copier.Destination) {
	admin := readLayers(c, "target admin", targetPrefix, "admin.", "target.admin.")
	c.List(nil, targetPrefix+"bootstrap.servers", "Brokers to create topics through, with other settings under target.cluster., "+
		"admin. or target.admin.; the default is the worker's client. Records always leave through the worker's producer.")
	c.Check(func() error {
		if admin.values["bootstrap.servers"] == "" {
			return nil
		}
		d.Admin = new(kafka.Settings)
		return admin.parse(c, d.Admin.Declare)
	}, targetPrefix+"bootstrap.servers")
}

func parseOffsetReset(text string, s *copier.Settings) (err error) {
	switch strategy, duration, _ := strings.Cut(text, ":"); {
	case strings.EqualFold(text, "earliest"):
	case strings.EqualFold(text, "none"):
		s.FailOnLoss = true
	case strings.EqualFold(text, "latest"):
		s.Start.Reset = func(time.Time) int64 { return cluster.Latest }
	case strings.EqualFold(strategy, "by_duration"):
		var millis int64
		millis, err = parseISODuration(duration)
		s.Start.Reset = func(now time.Time) int64 { return max(now.UnixMilli()-millis, 0) }
	default:
		err = errors.New("use earliest, latest, none, or by_duration: and a duration, such as by_duration:PT1H")
	}
	return err
}

var isoDuration = regexp.MustCompile(`(?i)^\+?P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:[.,]\d{0,9})?)S)?)?$`)

// parseISODuration reads what java.time.Duration does, in milliseconds.
func parseISODuration(text string) (int64, error) {
	parts := isoDuration.FindStringSubmatch(text)
	if parts == nil || strings.ContainsAny(text[len(text)-1:], "PpTt") {
		return 0, errors.New("give by_duration: a duration in ISO 8601 days, hours, minutes and seconds, such as PT1H or P2DT30M")
	}
	var seconds float64
	for i, unit := range []float64{86400, 3600, 60, 1} {
		count, _ := strconv.ParseFloat(strings.Replace(parts[i+1], ",", ".", 1), 64) // 0 for a part that is left out
		seconds += count * unit
	}
	return int64(min(seconds*1000, 1<<62)), nil
}

// layers are one client's settings, gathered from several prefixes.
type layers struct {
	client        string
	clusterPrefix string
	values        map[string]string
	keys          map[string]string // the connector's key that gave each value
}

// readLayers lets later prefixes win.
func readLayers(c *connect.Config, client, clusterPrefix string, prefixes ...string) layers {
	l := layers{client, clusterPrefix, map[string]string{}, map[string]string{}}
	for _, prefix := range slices.Insert(prefixes, 0, clusterPrefix) {
		for name, value := range c.Prefixed(prefix) {
			if name != "alias" && prefix+name != "admin.timeout.ms" && !strings.HasPrefix(name, "override.") {
				l.values[name], l.keys[name] = value, prefix+name
			}
		}
	}
	return l
}

// parse puts each problem and warning on the key that the user wrote.
func (l layers) parse(c *connect.Config, declare func(*connect.Config)) error {
	report := connect.Parse(declare, l.values, nil)
	for _, warning := range report.KeyedWarnings {
		c.WarnOn(l.keyOf(warning.Key), "%s: %s", l.client, warning.Message)
	}
	for _, name := range report.Unknown {
		c.WarnOn(l.keyOf(name), "%s: %q has no effect", l.client, l.keyOf(name))
	}
	for _, name := range slices.Sorted(maps.Keys(l.values)) {
		inEffect := slices.ContainsFunc(report.Definitions, func(d connect.Definition) bool { return d.Name == name && !d.IsInert })
		if key := l.keys[name]; inEffect && key == l.clusterPrefix+name && !isClusterKey(name) {
			c.WarnOn(key, "%s applies here, but Java takes only connection settings from that prefix: write %s.%s",
				key, strings.ReplaceAll(l.client, " ", "."), name)
		}
	}
	var problems []error
	for _, problem := range report.Problems {
		key := l.keyOf(problem.Key)
		problems = append(problems, connect.Fault(fmt.Errorf("%s, in the %s's settings: %s", key, l.client, problem.Message), key))
	}
	return errors.Join(problems...)
}

func (l layers) keyOf(name string) string {
	if key, given := l.keys[name]; given {
		return key
	}
	return l.clusterPrefix + "bootstrap.servers"
}

// isClusterKey reports whether Java takes a setting from source.cluster. and target.cluster.
func isClusterKey(name string) bool {
	return name == "bootstrap.servers" || name == "security.protocol" || strings.HasPrefix(name, "ssl.") || strings.HasPrefix(name, "sasl.")
}
