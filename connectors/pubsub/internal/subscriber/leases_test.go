package subscriber

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// flushes runs n messages' leases to their end, and lists the flushes that said something.
func flushes(t *testing.T, n int, act func(*leases, []Delivery)) (said []string) {
	synctest.Test(t, func(t *testing.T) {
		l := newLeases(Settings{MaxMessages: 16, MaxBytes: 1000, MaxExtension: 35 * time.Second}, &Counts{})
		start, messages := time.Now(), make([]Delivery, n)
		for i := range messages {
			messages[i].ackID, messages[i].Received = fmt.Sprint(i), start
		}
		l.hold(&response{deliveries: messages})
		go act(l, messages)
		for l.awaitFlush(t.Context()) {
			if r := l.nextFlush(time.Now()); len(r.acks)+len(r.nacks)+len(r.renewals) > 0 {
				said = append(said, fmt.Sprint(time.Since(start), " ack", ackIDs(r.acks), " nack", ackIDs(r.nacks), " renew", ackIDs(r.renewals)))
			}
		}
	})
	return said
}

func TestLeasesAreRenewedUntilTheOutcomeOrTheExtensionsEnd(t *testing.T) {
	equal(t, "flushes", flushes(t, 3, func(l *leases, messages []Delivery) {
		l.close()
		l.ack(&messages[0])
		time.Sleep(15*time.Second + time.Millisecond)
		l.nack(&messages[1])
	}), []string{
		"100ms ack[0] nack[] renew[1 2]",
		"10.1s ack[] nack[] renew[1 2]",
		"15.1s ack[] nack[1] renew[]",
		"20.1s ack[] nack[] renew[2]",
		"30.1s ack[] nack[] renew[2]",
	})
}

func TestAcksGoEarlyToFreeRoomAndAtTheEnd(t *testing.T) {
	equal(t, "flushes", flushes(t, 5, func(l *leases, messages []Delivery) {
		for i := range messages {
			time.Sleep(time.Millisecond)
			l.ack(&messages[i])
		}
		l.close()
	}), []string{"4ms ack[0 1 2 3] nack[] renew[]", "5ms ack[4] nack[] renew[]"})
}

func TestARetryHoldsUpNoOtherAck(t *testing.T) {
	equal(t, "flushes", flushes(t, 2, func(l *leases, messages []Delivery) {
		l.ack(&messages[1])
		time.Sleep(150 * time.Millisecond)
		l.retry(flush{acks: []*Delivery{&messages[1]}})
		l.ack(&messages[0])
		l.close()
	}), []string{"100ms ack[1] nack[] renew[0]", "150ms ack[1 0] nack[] renew[]"})
}
