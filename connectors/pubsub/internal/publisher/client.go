package publisher

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/connectors/pubsub/internal/conn"
	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	publishMethod = "/google.pubsub.v1.Publisher/Publish"
	// reportSilenceAfter is how long a request may go unanswered before the status says so.
	reportSilenceAfter = 5 * time.Second
	// topicCheckInterval keeps a run of bad records from using up the project's quota of admin calls.
	topicCheckInterval = time.Second
	// An encoded request is a second copy of its records until it is written to its
	// connection. At most maxUnwritten requests of largeRequest bytes or more wait for that.
	maxUnwritten, largeRequest = 8, 64 << 10
)

var retryBackoff = signal.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}

// client makes the calls of one task's senders.
type client struct {
	settings    Settings
	dialer      *conn.Dialer
	connections []*grpc.ClientConn
	faults      fault.Tracker[int] // by sender
	writing     chan struct{}      // has an element for each large request that is unwritten

	published, requests, failedRequests atomic.Int64

	checking     sync.Mutex
	topicChecked time.Time
	topicErr     error
}

// publish retries one request until it is Written, Refused for one of its messages, or ctx ends.
func (c *client) publish(ctx context.Context, sender int, batch []*entry) (connect.Result, error) {
	if ctx.Err() != nil {
		return connect.Unsent, nil
	}
	defer c.faults.Set(sender, nil)
	ctx = metadata.AppendToOutgoingContext(ctx, "x-goog-request-params", "topic="+url.QueryEscape(c.settings.Topic))
	connection := c.connections[sender/callsPerConnection]
	for backoff := retryBackoff; ; {
		answered := c.faults.Watch(sender, reportSilenceAfter, c.silence)
		err := c.attempt(ctx, connection, batch)
		answered()
		if err == nil {
			c.published.Add(int64(len(batch)))
			return connect.Written, nil
		}
		c.failedRequests.Add(1)
		if status.Code(err) == codes.InvalidArgument {
			refusal := fmt.Errorf("%s refuses the message: %s", c.settings.Topic, status.Convert(err).Message())
			if err = c.checkTopic(ctx, connection); err == nil {
				return connect.Refused, refusal
			}
		}
		c.dialer.RenewIfRefused(err)
		if err = publishError(c.settings.Topic, err); ctx.Err() == nil {
			c.faults.Set(sender, err)
		}
		if !backoff.Wait(ctx) {
			return connect.Unknown, connect.Retriable(err)
		}
	}
}

func (c *client) attempt(ctx context.Context, connection *grpc.ClientConn, batch []*entry) error {
	r, options := newRequest(c.settings.Topic, batch), []grpc.CallOption{grpc.ForceCodecV2(requestCodec{})}
	if r.size >= largeRequest {
		select {
		case c.writing <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		r.written = sync.OnceFunc(func() { <-c.writing })
		defer r.written()
		options = append(options, grpc.MaxRetryRPCBufferSize(0)) // or gRPC keeps the copy until the answer
	}
	ctx, cancel := context.WithTimeout(ctx, c.settings.RequestTimeout)
	defer cancel()
	if c.settings.Compress && int64(r.size) >= c.settings.CompressFrom {
		options = append(options, grpc.UseCompressor(gzip.Name))
	}
	c.requests.Add(1)
	return connection.Invoke(ctx, publishMethod, r, r, options...)
}

// checkTopic returns nil if an INVALID_ARGUMENT can be blamed on the messages. The
// service gives that code for a malformed topic name or quota project too, and then
// also gives it to a call that has no message.
func (c *client) checkTopic(ctx context.Context, connection *grpc.ClientConn) error {
	c.checking.Lock()
	defer c.checking.Unlock()
	if time.Since(c.topicChecked) < topicCheckInterval {
		return c.topicErr
	}
	ctx, cancel := context.WithTimeout(ctx, c.settings.RequestTimeout)
	defer cancel()
	_, err := pb.NewPublisherClient(connection).GetTopic(ctx, &pb.GetTopicRequest{Topic: c.settings.Topic})
	// roles/pubsub.publisher may not get a topic, but the name was understood.
	if code := status.Code(err); code == codes.PermissionDenied || code == codes.Unimplemented {
		err = nil
	}
	c.topicChecked, c.topicErr = time.Now(), err
	return err
}

func (c *client) silence() error {
	return fmt.Errorf("cannot publish to %s: Pub/Sub has not answered for over %v", c.settings.Topic, reportSilenceAfter)
}

func (c *client) close() {
	c.faults.Close()
	for _, connection := range c.connections {
		_ = connection.Close() // it fails only if already closed
	}
}

func publishError(path string, err error) error {
	var fix string
	switch status.Code(err) {
	case codes.NotFound:
		fix = " (it does not exist: create it, or correct the project or the topic)"
	case codes.InvalidArgument:
		fix = " (Pub/Sub refuses every call for it: correct the project or the topic; a name has 3 to 255 characters, and starts with a letter but not with goog)"
	case codes.PermissionDenied:
		fix = " (grant the account roles/pubsub.publisher on it)"
	case codes.Unauthenticated:
		fix = " (the credentials were refused: check gcp.credentials.file.path or gcp.credentials.json)"
	default:
	}
	return fmt.Errorf("cannot publish to %s%s: %w", path, fix, err)
}
