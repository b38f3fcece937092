package dedicated

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

const pair = "clusters=A,B A.bootstrap.servers=a:1 B.bootstrap.servers=b:1 A->B.enabled=true "

// fileOf reads key=value words. A later key wins, and -key removes one.
func fileOf(text string) map[string]string {
	file := map[string]string{}
	for _, word := range strings.Fields(text) {
		if key, removes := strings.CutPrefix(word, "-"); removes {
			delete(file, key)
		} else {
			key, value, _ := strings.Cut(word, "=")
			file[key] = value
		}
	}
	return file
}

func planned(text string, targets ...string) (plan, Findings) {
	var found Findings
	file := fileOf(text)
	return planOf(settingsOf(file), file, targets, &found), found
}

func TestWhichFlowsRun(t *testing.T) {
	const three = pair + "clusters=A,B,C,A C.bootstrap.servers=c:1 "
	for _, c := range []struct{ file, targets, want string }{
		{pair, "", "A->B B->A(idle)"},
		{pair + "B->A.enabled=TRUE", "", "A->B B->A"},
		{pair + "emit.heartbeats.enabled=false", "", "A->B"},
		{pair + "B->A.emit.heartbeats.enabled=false", "", "A->B"},
		{three + "emit.heartbeats.enabled=false C->A.emit.heartbeats.enabled=true", "", "A->B C->A(idle)"},
		{pair + "-A->B.enabled enabled=true B->A.enabled=false", "", "A->B B->A(idle)"},
		{three, "B", "A->B C->B(idle)"},
		{three, "A C", "A->C(idle) B->A(idle) B->C(idle) C->A(idle)"},
		{three + "emit.heartbeats.enabled=false -C.bootstrap.servers", "", "A->B"},
		{"clusters=eu.1,eu.2 bootstrap.servers=x:1 eu.1->eu.2.enabled=true", "", "eu.1->eu.2 eu.2->eu.1(idle)"},
	} {
		p, found := planned(c.file, strings.Fields(c.targets)...)
		var got []string
		for _, f := range p.selected {
			got = append(got, f.name()+map[bool]string{false: "(idle)"}[f.enabled])
		}
		if strings.Join(got, " ") != c.want || len(found.Problems) > 0 {
			t.Errorf("%s --clusters %s: got %v and %v, want %s", c.file, c.targets, got, found.Problems, c.want)
		}
	}
}

func TestTheLeastFileGivesJavasMaps(t *testing.T) {
	p, _ := planned(pair)
	worker := fileOf(`client.id=A->B group.id=A-mm2
		config.storage.topic=mm2-configs.A.internal offset.storage.topic=mm2-offsets.A.internal status.storage.topic=mm2-status.A.internal
		bootstrap.servers=b:1 producer.bootstrap.servers=b:1 consumer.bootstrap.servers=b:1 admin.bootstrap.servers=b:1
		key.converter=` + byteArrayConverter + " value.converter=" + byteArrayConverter + " header.converter=" + byteArrayConverter)
	if got := p.selected[0].worker.values(); !maps.Equal(got, worker) {
		t.Errorf("the worker has %v, want %v", got, worker)
	}
	connector := fileOf(`name=MirrorHeartbeatConnector connector.class=org.apache.kafka.connect.mirror.MirrorHeartbeatConnector enabled=false
		source.cluster.alias=B source.cluster.bootstrap.servers=b:1
		source.producer.bootstrap.servers=b:1 source.consumer.bootstrap.servers=b:1 source.admin.bootstrap.servers=b:1
		target.cluster.alias=A target.cluster.bootstrap.servers=a:1
		target.producer.bootstrap.servers=a:1 target.consumer.bootstrap.servers=a:1 target.admin.bootstrap.servers=a:1`)
	if got := p.selected[1].connector("MirrorHeartbeatConnector"); !maps.Equal(got, connector) {
		t.Errorf("the connector has %v, want %v", got, connector)
	}
}

func TestPrecedence(t *testing.T) {
	// A wanted key with no value must be absent.
	for _, c := range []struct{ name, file, worker, connector string }{
		{"a cluster's connection key beats the top level's", "security.protocol=SSL B.security.protocol=SASL_SSL",
			"security.protocol=SASL_SSL producer.security.protocol=SASL_SSL",
			"security.protocol=SSL source.cluster.security.protocol=SSL source.admin.security.protocol=SSL target.consumer.security.protocol=SASL_SSL"},
		{"a client's key beats its cluster's", "B.sasl.mechanism=PLAIN B.producer.sasl.mechanism=X",
			"producer.sasl.mechanism=X admin.sasl.mechanism=PLAIN", "target.producer.sasl.mechanism=X target.cluster.producer.sasl.mechanism"},
		{"only connection keys reach the clients", "B.request.timeout.ms=5",
			"request.timeout.ms=5 producer.request.timeout.ms", "target.cluster.request.timeout.ms=5 target.admin.request.timeout.ms"},
		{"top-level storage keys beat the cluster's", "offset.storage.partitions=1 B.offset.storage.partitions=2 B.status.storage.topic=s B.group.id=g",
			"offset.storage.partitions=1 status.storage.topic=s group.id=g", "offset.storage.partitions"},
		{"a flow's keys win, and never reach the worker", "topics=x A->B.topics=y A.consumer.k=1 A->B.source.consumer.k=2 A->B.group.id=g B->A.groups=z",
			"group.id=A-mm2", "topics=y source.consumer.k=2 group.id=g groups"},
		{"other top-level keys reach nothing", "exactly.once.source.support=enabled producer.linger.ms=5 consumer.k=1 ssl.client.auth=none",
			"exactly.once.source.support producer.linger.ms ssl.client.auth", "producer.linger.ms consumer.k ssl.client.auth"},
		{"some reach both", "tasks.max=3 replication.policy.x=1 config.providers=f config.providers.f.class=C value.converter=V value.converter.x=1",
			"tasks.max=3 replication.policy.x=1 config.providers.f.class=C value.converter=V value.converter.x=1",
			"tasks.max=3 replication.policy.x=1 config.providers.f.class=C value.converter=V value.converter.x"},
		{"an alias can be replaced", "A->B.source.cluster.alias=x target.cluster.alias=y", "group.id=A-mm2", "source.cluster.alias=x target.cluster.alias=y"},
		{"placeholders stay", "A.sasl.jaas.config=${f:p:k}", "", "source.consumer.sasl.jaas.config=${f:p:k}"},
		{"the class names the connector", "name=x A->B.name=y", "", "name=MirrorSourceConnector"},
		{"an old exclusion still excludes", "topics.blacklist=secret", "", "topics.blacklist=secret"},
	} {
		p, _ := planned(pair + c.file)
		compare := func(got map[string]string, want string) {
			for key, value := range fileOf(want) {
				if got[key] != value {
					t.Errorf("%s: %s is %q, want %q", c.name, key, got[key], value)
				}
			}
		}
		compare(p.selected[0].worker.values(), c.worker)
		compare(p.selected[0].connector(sourceConnector), c.connector)
	}
}

func TestMistakesNameTheFilesKey(t *testing.T) {
	for _, c := range []struct{ file, targets, key, text string }{
		{pair + "-clusters", "", "clusters", "at least two"},
		{pair + "clusters=A", "", "A->B.enabled", `"B" is not in clusters`},
		{pair + "clusters=A;B", "", "clusters", `"A;B"`},
		{pair + "clusters=A,..", "", "clusters", `".."`},
		{pair + "clusters=A,B," + strings.Join(strings.Split("abcdefghijklmnopqrstu", ""), ","), "", "clusters", "more than 500 flows"},
		{pair + "clusters=A,B,C bootstrap.servers=c:1 B.group.id=g", "", "B.group.id", "A->B and C->B"},
		{pair + "clusters=A,B,C bootstrap.servers=c:1 config.storage.topic=t", "", "config.storage.topic", "share"},
		{pair + "A->C.enabled=true", "", "A->C.enabled", `"C" is not in clusters`},
		{pair + "a->B.enabled=true", "", "a->B.enabled", `"a" is not in clusters`},
		{pair + "A->A.enabled=true", "", "A->A.enabled", "two different"},
		{pair + "B->A.enabled=yes", "", "B->A.enabled", "true or false"},
		{pair + "emit.heartbeats.enabled=0", "", "emit.heartbeats.enabled", "true or false"},
		{pair + "B=->A.enabled", "", "B", "space"},
		{pair + "A->B.connector.class=X", "", "A->B.connector.class", "three classes"},
		{pair + "-A.bootstrap.servers", "", "A.bootstrap.servers", "no brokers"},
		{pair + "B.bootstrap.servers=", "", "B.bootstrap.servers", "no brokers"},
		{pair + "A->B.enabled=false", "", "", "A->B.enabled=true"},
		{pair, "C", "", `--clusters names "C"`},
		{pair + "emit.heartbeats.enabled=false", "A", "", "no flow leads to A"},
	} {
		_, found := planned(c.file, strings.Fields(c.targets)...)
		if len(found.Problems) != 1 || found.Problems[0].Key != c.key || !strings.Contains(found.Problems[0].Message, c.text) {
			t.Errorf("%s: got %v, want one on %q with %q", c.file, found.Problems, c.key, c.text)
		}
	}
}

func TestAMisspeltKeyIsNamedBesideTheMissingOne(t *testing.T) {
	for meant, typed := range map[string]string{"clusters": "cluster=A,B", "B.bootstrap.servers": "B.bootstrap.server=b:1", "A->B.enabled": "A->B.enable=true"} {
		_, found := planned(pair + "-" + meant + " " + typed)
		if p := found.Problems; len(p) != 2 || !strings.HasPrefix(typed, p[1].Key+"=") || !strings.Contains(p[1].Message, "did you mean "+meant) {
			t.Errorf("%s: got %v", typed, p)
		}
	}
}

func TestIsFile(t *testing.T) {
	for file, want := range map[string]bool{
		pair: true, "clusters=A,B": true, "clusters=A,B bootstrap.servers=x:1 A=->B.enabled": true, pair + "-clusters": true, pair + "bootstrap.servers=x:1 group.id=g": true,
		"": false, "bootstrap.servers=x:1 clusters=a": false, "group.id=g a->b.enabled=true": false, pair + "connector.class=X": false,
	} {
		if got := IsFile(fileOf(file)); got != want {
			t.Errorf("%q: got %v", file, got)
		}
	}
}

func FuzzPlan(f *testing.F) {
	f.Add(pair + "B->A.topics=x A.consumer.k=1 security.protocol=SSL")
	f.Add("clusters=a.b,a,b bootstrap.servers=x:1 a.b->a.enabled=true a->a.b.enabled=true")
	f.Fuzz(func(t *testing.T, text string) {
		p, found := planned(text)
		if len(found.Problems) > 0 {
			return
		}
		if !slices.ContainsFunc(p.selected, func(f flow) bool { return f.enabled }) {
			t.Error("a file that copies nothing was accepted")
		}
		file := fileOf(text)
		for _, f := range p.selected {
			for _, given := range []settings{f.worker, f.shared} {
				for key, each := range given {
					if each.origin != "" && file[each.origin] != each.value {
						t.Errorf("%s=%s did not come from %s", key, each.value, each.origin)
					}
				}
			}
		}
	})
}
