package pubsub

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
)

const slowCall = 5 * time.Second

// delayFirst makes the first call of a method take slowCall to reach Pub/Sub.
func (f *fixture) delayFirst(method string) {
	var used atomic.Bool
	delay := func(ctx context.Context, name string, request, reply any, c *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if strings.HasSuffix(name, "/"+method) && !used.Swap(true) {
			time.Sleep(slowCall)
		}
		return invoke(ctx, name, request, reply, c, options...)
	}
	connectAsBefore := f.connect
	f.connect = func(s *conn.Settings) {
		connectAsBefore(s)
		s.DialOptions = append(s.DialOptions, grpc.WithUnaryInterceptor(delay))
	}
}

// settleASecondApart leaves time for a flush after each record.
func (r *running) settleASecondApart(records []connect.Record) {
	for i := range records {
		r.settleAs(connect.Written, records[i:i+1])
		time.Sleep(time.Second)
	}
}

func TestASlowAckHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	onFakeClock(t, plain, nil, func(t *testing.T, f *fixture, _ *network) {
		f.delayFirst("Acknowledge")
		f.sendNumbered(3, "")
		r := f.open()
		r.settleASecondApart(r.poll(3))
		equal(t, "acks beside the slow one", f.stats().Acked, 2)
		r.close()
		equal(t, "acks once the task has closed", f.stats().Acked, 3)
	})
}

func TestASlowAckHoldsUpItsOwnKeyAlone(t *testing.T) {
	t.Parallel()
	onFakeClock(t, orderedExactlyOnce, nil, func(t *testing.T, f *fixture, _ *network) {
		f.delayFirst("Acknowledge")
		f.sendNumbered(2, "slow")
		f.sendNumbered(1, "other")
		r := f.open()
		r.settleASecondApart(r.poll(3))
		equal(t, "acks beside the slow one", f.stats().Acked, 1)
		time.Sleep(slowCall)
		s := f.stats()
		equal(t, "acks, unordered and repeated ones, and deliveries", []int{s.Acked, s.UnorderedAcks, s.Stale, s.Delivered}, []int{3, 0, 0, 3})
	})
}

func TestANackDoesNotOvertakeARenewal(t *testing.T) {
	t.Parallel()
	onFakeClock(t, plain, nil, func(t *testing.T, f *fixture, _ *network) {
		f.delayFirst("ModifyAckDeadline")
		f.sendNumbered(1, "")
		r := f.open()
		held := r.poll(1)
		time.Sleep(time.Second)
		r.settleAs(connect.Unsent, held)
		time.Sleep(slowCall)
		s := f.stats()
		equal(t, "renewals, nacks and calls after the lease's end", []int{s.Extended, s.Nacked, s.Stale}, []int{1, 1, 0})
	})
}
