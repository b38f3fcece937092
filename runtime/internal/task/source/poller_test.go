package source

import (
	"fmt"
	"testing"

	"github.com/penstock-connect/penstock/connect"
)

func TestOnlyASourceThatAllowsItGetsRoomForFewerThan32Records(t *testing.T) {
	for small, want := range map[bool]int{false: 32, true: 8} {
		t.Run(fmt.Sprint("SmallPolls ", small), func(t *testing.T) {
			r, _ := inMemory(t, nil)
			r.source.defaults.SmallPolls = small
			for range 100 {
				r.source.feed("a", connect.Record{Topic: "t"})
			}
			r.start().untilDone(100)
			r.stop()
			if r.source.leastRoom != want {
				t.Errorf("a poll had room for %d records, want %d", r.source.leastRoom, want)
			}
		})
	}
}
