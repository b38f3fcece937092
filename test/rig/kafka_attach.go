package rig

import "testing"

// AttachKafka is a client of the cluster that runs at addr, such as a stand-in, for
// the length of a test. It has no Brokers.
func AttachKafka(t testing.TB, addr string) *Kafka {
	t.Helper()
	k, err := attachKafka(addr)
	Check(t, err)
	t.Cleanup(k.Stop)
	return k
}
