//go:build unix

package wholepath

import (
	"fmt"
	"log/slog"
	goruntime "runtime"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub"
	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/rig"
)

func BenchmarkPubSubToKafka(b *testing.B) {
	for _, size := range []int{100, 1024} {
		b.Run(fmt.Sprintf("%dB", size), func(b *testing.B) {
			s := startPath(b)
			s.deliver(b, 20_000, size) // connections, pools and the heap's size
			b.ResetTimer()
			cpu, allocations := cost(b, func() { s.deliver(b, b.N, size) })
			b.StopTimer()
			b.ReportMetric(float64(b.N)/cpu.Seconds(), "records/CPU-s")
			b.ReportMetric(allocations/float64(b.N), "allocs/record")
		})
	}
}

func TestAllocationsPerRecord(t *testing.T) {
	// The messages of a response share theirs, so none has one of its own.
	const records, most = 20_000, 2
	s := startPath(t)
	s.deliver(t, records, 100)
	_, allocations := cost(t, func() { s.deliver(t, records, 100) })
	each := allocations / records
	t.Logf("%.1f allocations for each record", each)
	if each > most {
		t.Errorf("want at most %d", most)
	}
}

// startPath runs a worker in this process, with one connector between the stand-ins.
func startPath(t testing.TB) *standIns {
	s := startStandIns(t)
	settings, err := runtime.LoadSettings(map[string]string{"bootstrap.servers": s.kafka})
	rig.Check(t, err)
	plugin := pubsub.PullSource()
	worker, err := runtime.New(settings, runtime.Options{
		Plugins: []connect.Plugin{plugin}, Log: slog.New(slog.DiscardHandler), AdvertisedURL: "http://127.0.0.1:8083",
	})
	rig.Check(t, err)
	stopped := make(chan error)
	go func() { stopped <- worker.Run(t.Context()) }()
	t.Cleanup(func() { rig.Check(t, <-stopped) })
	<-worker.Ready()
	_, err = worker.Create(t.Context(), name, map[string]string{
		"connector.class": plugin.Class, "project": name, "subscription": name, "topic": name,
		"pubsub.endpoint": s.pubsub, "pubsub.emulator": "true",
	}, "")
	rig.Check(t, err)
	return s
}

// cost returns what the whole process spent while work ran.
func cost(t testing.TB, work func()) (cpu time.Duration, allocations float64) {
	read := func() (time.Duration, uint64) {
		var usage syscall.Rusage
		rig.Check(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		var memory goruntime.MemStats
		goruntime.ReadMemStats(&memory)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), memory.Mallocs
	}
	cpuBefore, before := read()
	work()
	cpuAfter, after := read()
	return cpuAfter - cpuBefore, float64(after - before)
}
