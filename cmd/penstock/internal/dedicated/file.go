package dedicated

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
)

// Each pair of clusters may be a flow, and each flow is a worker.
const maxClusters, maxFlows = 100, 500

// validAlias is what may be part of a topic's name and a segment of a path.
var validAlias = regexp.MustCompile(`^\.*[\w-][\w.-]*$`)

// IsFile reports whether settings are a dedicated MirrorMaker's, even if wrongly written.
func IsFile(values map[string]string) bool {
	has := func(key string) bool { _, ok := values[key]; return ok }
	hasFlow := slices.ContainsFunc(slices.Collect(maps.Keys(values)), func(key string) bool {
		return strings.Contains(key, arrow) || strings.HasPrefix(values[key], arrow)
	})
	hasCluster := slices.ContainsFunc(connect.SplitList(values[clustersKey]), func(alias string) bool { return has(alias + "." + serversKey) })
	switch {
	case has(classKey):
		return false
	case has(clustersKey):
		return hasFlow || hasCluster || !has(serversKey) && !has("group.id")
	}
	return hasFlow && !has(serversKey) && !has("group.id")
}

// Findings are what is wrong with a file, each under the key that the file has.
type Findings struct {
	Problems []connect.Problem
	Warnings []string
}

// problem adds one, unless its key has one: a value reaches many clients, and each would refuse it.
func (f *Findings) problem(key, format string, args ...any) {
	p := connect.Problem{Key: key, Message: fmt.Sprintf(format, args...)}
	if !slices.ContainsFunc(f.Problems, func(old connect.Problem) bool { return old.Key == key && (key != "" || old == p) }) {
		f.Problems = append(f.Problems, p)
	}
}

func (f *Findings) warn(key, message string) {
	if key != "" && !strings.Contains(message, key+" ") && !strings.Contains(message, `"`+key+`"`) {
		message = fmt.Sprintf("%.200s: %s", key, message)
	}
	if !slices.Contains(f.Warnings, message) {
		f.Warnings = append(f.Warnings, message)
	}
}

// plan is a file's flows.
type plan struct {
	aliases []string
	// selected are those that this node runs, and others those that --clusters leaves out.
	selected, others []flow
}

// planOf turns a file into flows, with no I/O. targets are the aliases after --clusters.
func planOf(file settings, switches map[string]string, targets []string, found *Findings) plan {
	p := plan{aliases: aliasesOf(switches, found)}
	defer p.suggestKeys(file, found)
	if len(p.aliases) > 0 {
		for _, key := range slices.Sorted(maps.Keys(file)) {
			p.checkKey(key, file[key].value, switches[key], found)
		}
	}
	if len(p.aliases) < 2 {
		if len(found.Problems) == 0 {
			found.problem(clustersKey, "it must list the alias of each cluster, and so at least two, as in clusters=A,B")
		}
		return p
	}
	flows := flowsOf(file, p.aliases, switches)
	if len(flows) > maxFlows {
		found.problem(clustersKey, "these make more than %d flows, since every pair that sends heartbeats is one: "+
			"set %s=false, or split the file", maxFlows, heartbeatsKey)
		return p
	}
	if len(found.Problems) == 0 && !slices.ContainsFunc(flows, func(f flow) bool { return f.enabled }) {
		found.problem("", "no flow is enabled, so nothing would be copied: add a line such as %s->%s.enabled=true", p.aliases[0], p.aliases[1])
	}
	checkApart(flows, found)
	for _, target := range targets {
		if !slices.Contains(p.aliases, target) {
			found.problem("", "--clusters names %.200q, which is not in clusters: use %s", target, strings.Join(p.aliases, ", "))
		}
	}
	for _, f := range flows {
		if len(targets) > 0 && !slices.Contains(targets, f.target) {
			p.others = append(p.others, f)
			continue
		}
		p.selected = append(p.selected, f)
		for _, alias := range []string{f.source, f.target} {
			if strings.TrimSpace(clusterOf(file, alias)[serversKey].value) == "" {
				found.problem(alias+"."+serversKey, "cluster %s has no brokers: list them here, as host:port", alias)
			}
		}
	}
	if len(found.Problems) == 0 && len(p.selected) == 0 {
		found.problem("", "no flow leads to %s: --clusters takes the targets of the flows to run", strings.Join(targets, " or "))
	}
	return p
}

// suggestKeys adds the misspelt keys that may be the cause of a problem.
func (p plan) suggestKeys(file settings, found *Findings) {
	if len(found.Problems) == 0 {
		return
	}
	others := file.only(func(key string) bool { return !isSwitch(key) && !strings.HasSuffix(key, serversKey) })
	report := connect.Parse(func(c *connect.Config) {
		c.String(nil, clustersKey, "")
		for _, source := range p.aliases {
			c.String(nil, source+"."+serversKey, "")
			for _, target := range p.aliases {
				c.String(nil, source+arrow+target+"."+enabledKey, "")
			}
		}
	}, others.values(), nil)
	for _, typo := range report.KeyedWarnings {
		found.problem(typo.Key, "%s", typo.Message)
	}
}

// checkApart refuses flows that would overwrite each other's connectors, which have the same names.
func checkApart(flows []flow, found *Findings) {
	for _, key := range []string{"group.id", "config.storage.topic"} {
		first := map[[2]string]flow{}
		for _, f := range flows {
			given := f.worker[key]
			place := [2]string{f.target, given.value}
			if other, taken := first[place]; taken {
				found.problem(given.origin, "the flows %s and %s would share it: remove it, so that each has its own", other.name(), f.name())
			}
			first[place] = f
		}
	}
}

func aliasesOf(switches map[string]string, found *Findings) (aliases []string) {
	for _, alias := range connect.SplitList(switches[clustersKey]) {
		switch {
		case alias == "" || slices.Contains(aliases, alias):
		case !validAlias.MatchString(alias):
			found.problem(clustersKey, "the alias %.200q cannot be part of a topic's name: "+
				"use letters, digits, '.', '_' and '-', with commas between aliases", alias)
			return nil
		case len(aliases) == maxClusters:
			found.problem(clustersKey, "it has more than %d aliases: split the file", maxClusters)
			return nil
		default:
			aliases = append(aliases, alias)
		}
	}
	return aliases
}

// checkKey refuses what would turn a flow on if it were written as it was meant.
func (p plan) checkKey(key, value, resolved string, found *Findings) {
	name, ofFlow := p.flowKey(key)
	isOn, isOff := strings.EqualFold(strings.TrimSpace(resolved), "true"), strings.EqualFold(strings.TrimSpace(resolved), "false")
	source, rest, hasArrow := strings.Cut(key, arrow)
	target := strings.TrimSuffix(rest, "."+enabledKey)
	switch {
	case strings.HasPrefix(value, arrow) && slices.Contains(p.aliases, key), hasArrow && rest == "":
		found.problem(key, "a space ends the key: write none around %s", arrow)
	case ofFlow && name == classKey:
		found.problem(key, "a flow always runs MirrorMaker's three classes: remove it")
	case !isSwitch(key) || key == clustersKey || isOff:
	case !hasArrow || name == enabledKey || name == heartbeatsKey:
		if !isOn {
			found.problem(key, "%.200q is not a value for it: use true or false", value)
		}
	case ofFlow || !isOn || strings.Contains(target, "."):
	case source == target:
		found.problem(key, "a flow needs two different clusters")
	default:
		if slices.Contains(p.aliases, source) {
			source = target
		}
		found.problem(key, "%.200q is not in clusters: add it there, or use one of %s", source, strings.Join(p.aliases, ", "))
	}
}

// flowKey returns what follows source->target. in a key, if the two are a pair of aliases.
func (p plan) flowKey(key string) (name string, ok bool) {
	source, rest, _ := strings.Cut(key, arrow)
	if !slices.Contains(p.aliases, source) {
		return "", false
	}
	for _, target := range p.aliases {
		if after, found := strings.CutPrefix(rest, target+"."); found && target != source && (!ok || len(after) < len(name)) {
			name, ok = after, true
		}
	}
	return name, ok
}
