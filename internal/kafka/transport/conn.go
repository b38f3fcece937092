package transport

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/login"
	"github.com/penstock-connect/penstock/internal/signal"
)

// largestResponse is above the 100 MiB that a broker takes in a request by
// default, and so above any batch that it holds.
const largestResponse = 128 << 20

var errNotKafka = errors.New("the answer is not Kafka's")

// Conn is a connection to one broker that sends requests encoded with kmsg.
// It is for one goroutine and one request at a time, except as [Conn.SendBehind]
// says, but any goroutine may close it. Only its context bounds a call, and a
// failed call closes the connection.
type Conn struct {
	// Allocate, if set, gives the bytes that an answer is read into.
	Allocate func(size int) []byte

	address   string
	life      context.Context // ends when the connection is closed
	end       context.CancelFunc
	socket    net.Conn // beneath TLS, so that closing it never waits
	stream    net.Conn
	reader    *bufio.Reader
	formatter *kmsg.RequestFormatter

	versions       map[int16]int16 // the broker's newest, by API key; nil until learned
	correlationID  int32
	throttledUntil time.Time
	setupRoundTrip time.Duration

	login   *login.Login // nil without SASL
	renewAt time.Time    // when to log in again; zero if the session does not expire
}

// Pending is a request that was sent and is not yet answered.
type Pending struct {
	correlationID int32
	version       int16
}

// Close closes the socket, which ends any call. It is idempotent and never blocks.
func (c *Conn) Close() {
	c.end()
	_ = c.socket.Close()
}

// IsClosed reports whether the connection was closed, by its user or after an error.
func (c *Conn) IsClosed() bool { return c.life.Err() != nil }

// RoundTrip is Send and then Receive.
func (c *Conn) RoundTrip(ctx context.Context, request kmsg.Request, response kmsg.Response) (size int, err error) {
	pending, err := c.Send(ctx, request)
	if err != nil {
		return 0, err
	}
	return c.Receive(ctx, pending, response)
}

// Send writes a request, in its own version or the broker's newest if that is
// older. First it waits out a throttle, and logs in again if that is due. After
// an error the broker has not got the whole request.
func (c *Conn) Send(ctx context.Context, request kmsg.Request) (Pending, error) {
	if wait := time.Until(c.throttledUntil); wait > 0 {
		signal.Sleep(ctx, wait)
	}
	if err := c.renewLogin(ctx); err != nil {
		return Pending{}, err
	}
	return c.write(ctx, request)
}

// SendBehind is Send while earlier requests are unanswered, and may run beside
// Receive in another goroutine. It neither waits nor logs in: the caller waits out
// throttles, and once [Conn.LoginDue] it takes all answers and calls Send.
func (c *Conn) SendBehind(ctx context.Context, request kmsg.Request) (Pending, error) {
	return c.write(ctx, request)
}

// SetupRoundTrip returns how long the broker took to answer the first request, or
// that of another recent connection of the same [Dialer] if that was quicker.
func (c *Conn) SetupRoundTrip() time.Duration { return c.setupRoundTrip }

// Ping returns how long the broker takes to answer a request that costs it nothing.
func (c *Conn) Ping(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	_, err := c.RoundTrip(ctx, &kmsg.ApiVersionsRequest{}, new(kmsg.ApiVersionsResponse))
	return time.Since(began), err
}

var spareEncoders = sync.Pool{New: func() any { return new(encoder) }}

func (c *Conn) write(ctx context.Context, request kmsg.Request) (Pending, error) {
	if c.versions != nil {
		newest, offered := c.versions[request.Key()]
		if !offered {
			c.Close()
			return Pending{}, fmt.Errorf("%s on broker %s: %w", kmsg.NameForKey(request.Key()), c.address, kafka.ErrUnsupported)
		}
		request.SetVersion(min(request.GetVersion(), newest))
	}
	c.correlationID++
	e, _ := spareEncoders.Get().(*encoder)
	defer func() { e.release(); spareEncoders.Put(e) }()
	large := largeBatch
	if c.stream != c.socket { // TLS would take a system call for each piece
		large = math.MaxInt
	}
	pieces := e.encode(c.formatter, request, c.correlationID, large)
	if pieces == nil {
		c.Close()
		return Pending{}, fmt.Errorf("cannot make a request for broker %s: client.id, or a name in it, is too long", c.address)
	}
	err := c.transfer(ctx, func() error { _, err := pieces.WriteTo(c.stream); return err })
	return Pending{c.correlationID, request.GetVersion()}, err
}

// Receive reads the answer to a request, and returns its size. response points
// into bytes that the Conn never reuses.
func (c *Conn) Receive(ctx context.Context, request Pending, response kmsg.Response) (size int, err error) {
	var body []byte
	err = c.transfer(ctx, func() (err error) {
		if body, err = c.readResponse(request.correlationID); err != nil {
			return err
		}
		response.SetVersion(request.version)
		rest := kbin.Reader{Src: body}
		if response.IsFlexible() {
			kmsg.SkipTags(&rest) // of the header
		}
		if response.ReadFrom(rest.Src) != nil {
			return errNotKafka
		}
		return nil
	})
	if throttled, ok := response.(kmsg.ThrottleResponse); ok && err == nil {
		if millis, clientWaits := throttled.Throttle(); millis > 0 && clientWaits {
			c.throttledUntil = time.Now().Add(time.Duration(millis) * time.Millisecond)
		}
	}
	return len(body), err
}

func (c *Conn) readResponse(correlationID int32) ([]byte, error) {
	var head [8]byte
	if _, err := io.ReadFull(c.reader, head[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(head[:])) - 4
	switch {
	case size < 0 || int32(binary.BigEndian.Uint32(head[4:])) != correlationID:
		return nil, errNotKafka
	case size > largestResponse:
		return nil, responseTooLargeError(size)
	}
	var body []byte
	if c.Allocate != nil {
		body = c.Allocate(int(size))
	} else {
		body = make([]byte, size)
	}
	_, err := io.ReadFull(c.reader, body)
	return body, err
}

type responseTooLargeError int64

func (e responseTooLargeError) Error() string {
	return fmt.Sprintf("its answer has %d bytes, above the limit of %d MiB: lower fetch.max.bytes", int64(e), largestResponse>>20)
}

// learnVersions asks which requests the broker takes. Every broker answers version 0.
func (c *Conn) learnVersions(ctx context.Context) error {
	if c.versions != nil {
		return nil
	}
	var response kmsg.ApiVersionsResponse
	began := time.Now()
	if _, err := c.RoundTrip(ctx, &kmsg.ApiVersionsRequest{}, &response); err != nil {
		return err
	}
	if response.ErrorCode != 0 {
		return fmt.Errorf("ask broker %s for its versions: %w", c.address, kafka.FromCode(sarama.KError(response.ErrorCode), nil))
	}
	c.setupRoundTrip = time.Since(began)
	c.versions = make(map[int16]int16, len(response.ApiKeys))
	for _, api := range response.ApiKeys {
		c.versions[api.ApiKey] = api.MaxVersion
	}
	return nil
}

// transfer runs a read or a write, which ends if ctx does, and explains its error.
func (c *Conn) transfer(ctx context.Context, move func() error) error {
	err := ctx.Err()
	if err == nil {
		err = c.closeIfEnded(ctx, move)
	}
	if err != nil {
		return c.fail(ctx, err)
	}
	return nil
}

func (c *Conn) closeIfEnded(ctx context.Context, move func() error) error {
	stop := context.AfterFunc(ctx, c.Close)
	err := move()
	if !stop() {
		c.Close() // so that it is closed by the time the caller looks
	}
	return err
}

// fail closes the connection, and explains the error that ended it.
func (c *Conn) fail(ctx context.Context, err error) error {
	c.Close()
	if ctx.Err() != nil {
		return kafka.Interrupted(ctx, "broker "+c.address)
	}
	if refusal := tlsRefusal(c.address, err); refusal != nil {
		return refusal
	}
	switch {
	case errors.As(err, new(responseTooLargeError)):
		return fmt.Errorf("cannot read from broker %s: %w", c.address, err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("no answer from broker %s in time: %w", c.address, os.ErrDeadlineExceeded)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("broker %s closed the connection: %w", c.address, err)
	default:
		err = fmt.Errorf("lost the connection to broker %s: %w", c.address, withoutAddresses(err))
	}
	return connect.Retriable(err)
}
