package java

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/java/internal/codec"
	"github.com/penstock-connect/penstock/connectors/java/internal/discover"
	"github.com/penstock-connect/penstock/connectors/java/internal/jvm"
	"github.com/penstock-connect/penstock/internal/signal"
)

func TestAPluginHearsOnlyOfTheUnbrokenRun(t *testing.T) {
	for _, failed := range []connect.Result{connect.Unsent, connect.Unknown} {
		a := &acks{due: signal.NewWakeup(), commitDue: signal.NewWakeup()}
		written := connect.Outcome{Result: connect.Written}
		a.add([]connect.Outcome{written, {Result: connect.Written, Token: markerToken{}}, {Result: connect.Skipped}, {Result: failed}, written})
		a.add([]connect.Outcome{written})
		if want := []connect.Outcome{written, {Result: connect.Skipped}}; !slices.Equal(a.untold, want) {
			t.Errorf("behind a record that is %v, it hears of %v", failed, a.untold)
		}
		// a has no JVM, so a call of commit would panic.
		a.stored([]connect.Position{{Index: 5}})
		a.commit(context.Background(), func() bool { return true })
	}
}

func TestOnlyTransformsThatEveryRecordMeetsFirstRunInThePoll(t *testing.T) {
	p := &Provider{classes: map[string]*class{}, isBuiltIn: func(name string) bool { return name == "Shadowed" }}
	for _, name := range []string{"Java", "Shadowed"} {
		p.classes[name] = &class{Class: discover.Class{Name: name, Kind: discover.Transform}}
	}
	for extra, want := range map[string]int{
		"x=y": 3, "transforms.b.type=Go": 1, "transforms.a.type=Shadowed": 0, "transforms.c.predicate=p": 2,
		"errors.deadletterqueue.topic.name=letters": 0, "value.decoder=JsonConverter": 0,
	} {
		s := source{connector: connector{class: &class{provider: p}, settings: map[string]string{
			"transforms": "a, b,c", "transforms.a.type": "Java", "transforms.b.type": "Java", "transforms.c.type": "Java",
		}}}
		key, value, _ := strings.Cut(extra, "=")
		s.settings[key] = value
		if got := len(s.leadingTransforms()); got != want {
			t.Errorf("with %s there are %d, want %d", extra, got, want)
		}
	}
}

func TestWithoutJavaAConnectorSaysWhatToInstallAndHidesItsSettings(t *testing.T) {
	p := new(Provider)
	_, p.unusable = jvm.Find(t.TempDir(), t.TempDir(), nil, nil)
	plugin := connectorPlugin(&class{Class: discover.Class{Name: "a.In", Kind: discover.Source}, provider: p})
	report := connect.Parse(plugin.New().Declare, map[string]string{"connector.class": "a.In", "tasks.max": "1", "pin": "4711"}, nil)
	for _, want := range []string{"a.In is a Java plugin", "install Java 17", "set java.kafka.libs"} {
		if err := report.Err(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in %v", want, err)
		}
	}
	if d := report.Definitions; len(d) != 1 || d[0].Name != "pin" || !d[0].IsSecret() {
		t.Errorf("it declares %v", d)
	}
}

// With two pointers, the offset of one could pass a record of the other that was not written.
func TestAPartitionIsOneWhateverTheOrderOfItsKeys(t *testing.T) {
	task := newSourceTask(boundaryRule{}, 0, 0)
	task.acks = new(acks)
	partitionOf := func(fields connect.Fields) *partition {
		var w codec.Writer
		w.Begin()
		w.Fields(fields)
		frame, _ := w.Finish(codec.OK)
		task.polled++
		return task.partition(string(frame[codec.HeaderSize:]))
	}
	a, b := connect.Field{Name: "a", Value: "x"}, connect.Field{Name: "b", Value: int64(1)}
	if first, second := partitionOf(connect.Fields{a, b}), partitionOf(connect.Fields{b, a}); first != second {
		t.Errorf("%v and %v are two partitions", first.Key, second.Key)
	}
	if partitionOf(connect.Fields{a, b}) == partitionOf(connect.Fields{a, {Name: "b", Value: "1"}}) || partitionOf(nil) == partitionOf(connect.Fields{}) {
		t.Error("partitions that differ are one")
	}
}
