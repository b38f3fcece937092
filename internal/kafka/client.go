package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	// callsPerBroker bounds a Client's shared connections to one broker.
	callsPerBroker = 8
	// hedgeDelay is how long one broker has to answer before the next is asked too.
	hedgeDelay = time.Second
	// briefRetry is how long a call waits out stale metadata or a moving coordinator.
	briefRetry = 5 * time.Second
)

// Client makes metadata and admin calls on shared connections, and is where
// writers, fetchers and group members start. It is safe for concurrent use.
type Client struct {
	settings Settings
	security *security
	log      *slog.Logger
	life     context.Context
	end      context.CancelFunc

	topicChecks callBatcher[bool, string, *sarama.MetadataResponse] // by whether they ask for all
	endChecks   callBatcher[endCheck, TopicPartition, *sarama.OffsetResponse]

	leaders newestLeaders

	mu        sync.Mutex
	brokers   map[int32]string // addresses, from the latest metadata
	preferred string           // the address that answered last
	endpoints map[string]*endpoint

	trusted    string // the address whose metadata won the last comparison
	comparedAt time.Time
	silent     map[string]time.Time // when an address last failed to answer in a comparison
	watching   bool                 // watchBrokers has a request in flight
}

// endpoint holds the shared connections to one address while any is open.
type endpoint struct {
	slots chan struct{}
	users int
	idle  []idleConn
}

type idleConn struct {
	*conn
	expiry *time.Timer
}

// NewClient reads the TLS stores and returns a client that connects on first use.
func NewClient(s *Settings, log *slog.Logger) (c *Client, err error) {
	c = &Client{settings: s.filled(), log: log, endpoints: map[string]*endpoint{}, silent: map[string]time.Time{}}
	if len(c.settings.Servers) == 0 {
		return nil, errors.New("bootstrap.servers is empty: give at least one broker as host:port")
	}
	if c.security, err = newSecurity(&c.settings); err != nil {
		return nil, err
	}
	if log == nil {
		c.log = slog.New(slog.DiscardHandler)
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

// Close cuts every connection that the client has opened.
func (c *Client) Close() {
	c.end()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.endpoints {
		e.dropIdle()
	}
}

// ask runs one request on a shared connection, within the request timeout.
func (c *Client) ask(ctx context.Context, address string, request func(*conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.settings.RequestTimeout)
	defer cancel()
	e := c.enter(address)
	defer c.leave(address, e)
	select {
	case e.slots <- struct{}{}:
		defer func() { <-e.slots }()
	case <-ctx.Done():
		return interrupted(ctx, "broker "+address)
	}
	if cn := c.takeIdle(e); cn != nil {
		err := c.askOn(ctx, e, cn, request)
		if !cn.isCut() || !connect.IsRetriable(err) || ctx.Err() != nil {
			return err
		}
		// The broker may have closed the connection while it lay idle.
	}
	cn, err := c.open(ctx, address, c.settings.ClientID, c.settings.RequestTimeout)
	if err != nil {
		return err
	}
	if err = c.askOn(ctx, e, cn, request); cn.isCut() && !c.settings.security.usesSASL() {
		return c.diagnose(ctx, address, err) // a listener that wants a login hangs up only now
	}
	return err
}

func (c *Client) askOn(ctx context.Context, e *endpoint, cn *conn, request func(*conn) error) error {
	err := cn.call(ctx, func() error { return request(cn) })
	c.mu.Lock()
	defer c.mu.Unlock()
	if cn.isCut() {
		e.dropIdle() // the idle ones are probably broken too
		return err
	}
	e.idle = append(e.idle, idleConn{cn, time.AfterFunc(c.settings.maxIdle, func() { c.closeIdle(e, cn) })})
	return err
}

func (c *Client) enter(address string) *endpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.endpoints[address]
	if e == nil {
		e = &endpoint{slots: make(chan struct{}, callsPerBroker)}
		c.endpoints[address] = e
	}
	e.users++
	return e
}

func (c *Client) leave(address string, e *endpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.users--
	c.forgetIfUnused(address, e)
}

func (c *Client) forgetIfUnused(address string, e *endpoint) {
	if e.users == 0 && len(e.idle) == 0 {
		delete(c.endpoints, address)
	}
}

func (c *Client) takeIdle(e *endpoint) *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := len(e.idle)
	if n == 0 {
		return nil
	}
	last := e.idle[n-1]
	last.expiry.Stop()
	e.idle = slices.Delete(e.idle, n-1, n)
	return last.conn
}

func (c *Client) closeIdle(e *endpoint, cn *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(e.idle, func(idle idleConn) bool { return idle.conn == cn }); i >= 0 {
		e.idle = slices.Delete(e.idle, i, i+1)
		cn.cut()
		c.forgetIfUnused(cn.Addr(), e)
	}
}

func (e *endpoint) dropIdle() {
	for _, idle := range e.idle {
		idle.expiry.Stop()
		idle.cut()
	}
	e.idle = nil
}

// askAny returns the first answer to a request that any broker can serve and
// that is harmless to repeat. A dead or stalled broker costs at most hedgeDelay.
func askAny[T any](ctx context.Context, c *Client, request func(*conn) (T, error)) (T, error) {
	value, from, err := askFirst(ctx, c, c.candidates(), request)
	if err == nil {
		c.prefer(from)
	}
	return value, err
}

// askFirst is askAny among the given addresses, in their order. It also returns
// the address that answered.
func askFirst[T any](ctx context.Context, c *Client, candidates []string, request func(*conn) (T, error)) (T, string, error) {
	type answer struct {
		address string
		value   T
		err     error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, len(candidates))
	var failure error
	for asked, answered := 0, 0; answered < len(candidates); {
		var hedge <-chan time.Time
		if asked < len(candidates) {
			go func(a answer) {
				a.err = c.ask(ctx, a.address, func(cn *conn) (err error) { a.value, err = request(cn); return err })
				answers <- a
			}(answer{address: candidates[asked]})
			asked++
			hedge = time.After(hedgeDelay)
		}
		select {
		case <-hedge:
		case a := <-answers:
			if a.err == nil {
				return a.value, a.address, nil
			}
			answered++
			failure = graver(failure, a.err)
		}
	}
	return *new(T), "", failure
}

// candidates lists the addresses to ask, starting with the one that answered last.
func (c *Client) candidates() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var found []string
	add := func(address string) {
		if address != "" && !slices.Contains(found, address) {
			found = append(found, address)
		}
	}
	add(c.preferred)
	for _, address := range c.brokers {
		add(address)
	}
	for _, address := range c.settings.Servers {
		add(address)
	}
	return found
}

// prefer sets the address to ask first.
func (c *Client) prefer(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.preferred = address
}

// briefly retries attempt for up to briefRetry while brokers answer with retriable
// error codes, and once if a broker does not answer.
func briefly(ctx context.Context, attempt func() error) error {
	giveUp := time.Now().Add(briefRetry)
	unanswered := 0
	backoff := signal.Backoff{First: 2 * time.Millisecond, Longest: 200 * time.Millisecond}
	for {
		err := attempt()
		if codeOf(err) == sarama.ErrNoError {
			unanswered++
		}
		// These are retriable, but only after the caller has done something.
		forCaller := errors.Is(err, ErrUnknownTopic) || errors.Is(err, ErrRebalancing) || errors.Is(err, ErrEvicted)
		if !connect.IsRetriable(err) || forCaller || unanswered > 1 || time.Now().After(giveUp) {
			return err
		}
		if !backoff.Wait(ctx) {
			return gaveUp(ctx, err)
		}
	}
}

// gaveUp is the error of a call whose context ended while it retried cause.
func gaveUp(ctx context.Context, cause error) error {
	if errors.Is(cause, ctx.Err()) {
		return cause
	}
	return fmt.Errorf("%w: %w", ctx.Err(), cause)
}
