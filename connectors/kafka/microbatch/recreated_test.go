package microbatch_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
)

func newSourceWithNoTopicIDs(t *testing.T, partitions int32) *source {
	return newSource(t, 2, partitions, kfake.MaxVersions(kversion.V2_7_0()))
}

func (s *source) recreate(letters string) {
	leader := s.cluster.LeaderFor("in", 0)
	for {
		must(s.t, errors.Join(s.cluster.DeleteTopic("in"), s.cluster.CreateTopic("in", 1, nil)))
		if s.cluster.LeaderFor("in", 0) == leader { // so that no new leader gives it away
			s.put(0, letters)
			return
		}
	}
}

func TestARecreatedTopicWithNoIDIsNoticedAtARestart(t *testing.T) {
	t.Parallel()
	for name, letters := range map[string]string{"shorter": "AB", "as long": "ABCD", "longer": "ABCDEF"} {
		t.Run(name, func(t *testing.T) {
			s := newSourceWithNoTopicIDs(t, 1)
			s.put(0, "abcd")
			config := microbatch.Config{Store: storeAt(0), Interval: 10 * time.Millisecond}
			first := s.open(config)
			wantRead(t, first, "abcd")
			must(t, first.Close())
			s.recreate(letters)
			_, err := s.tryOpen(config)
			wantLoss(t, err, "made anew")
			config.SkipLostData = true
			wantRead(t, s.open(config), letters)
		})
	}
}

func TestARecreatedTopicWithNoIDIsNoticedWhileItIsRead(t *testing.T) {
	bothModes(t, func(t *testing.T, interval time.Duration) {
		t.Parallel()
		for name, letters := range map[string]string{"shorter": "AB", "longer": "ABCDEF"} {
			t.Run(name, func(t *testing.T) {
				s := newSourceWithNoTopicIDs(t, 1)
				s.put(0, "abcd")
				reader := s.open(microbatch.Config{Interval: interval, SkipLostData: true, RefreshInterval: time.Second})
				wantRead(t, reader, "abcd")
				s.recreate(letters)
				if got, err := readUntil(t, reader, letters); err != nil {
					t.Fatalf("read %q and %v", got, err)
				}
			})
		}
	})
}

func TestALowerEpochShowsThatATopicWithNoIDWasRecreated(t *testing.T) {
	s := newSourceWithNoTopicIDs(t, 1)
	must(t, errors.Join(s.cluster.MoveTopicPartition("in", 0, 0), s.cluster.MoveTopicPartition("in", 0, 1)))
	// It reads no record, so it has no fingerprint.
	reader := s.open(microbatch.Config{Store: storeAt(0), RefreshInterval: 20 * time.Millisecond, Interval: time.Millisecond})
	s.recreate("")
	_, err := readUntil(t, reader, "never")
	wantLoss(t, err, "leader epoch went back")
}

func TestATopicWithNoIDIsNotMistakenForANewOne(t *testing.T) {
	bothModes(t, func(t *testing.T, interval time.Duration) {
		s := newSourceWithNoTopicIDs(t, 1)
		config := microbatch.Config{Store: storeAt(0), Interval: interval, RefreshInterval: 20 * time.Millisecond}
		reader := s.open(config)
		for i, letters := range []string{"ab", "cd", "ef", "gh"} {
			s.put(0, letters)
			wantRead(t, reader, letters)
			switch i {
			case 0:
				must(t, s.cluster.MoveTopicPartition("in", 0, 1-s.cluster.LeaderFor("in", 0)))
				continue
			case 2: // the fingerprinted record goes
				must(t, s.cluster.DeleteRecords("in", 0, 6))
			}
			must(t, reader.Close())
			reader = s.open(config)
		}
	})
}
