package cli

import "testing"

func TestHeadroomIsAFloor(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 4 << 20: 400, 8 << 20: 200, 16 << 20: 100, 24 << 20: 66, 1 << 30: 50} {
		if got := percentForHeadroom(live); got != want {
			t.Errorf("a live heap of %d bytes gives %d%%, want %d%%", live, got, want)
		}
	}
}
