package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/runtime"
)

// followInterval is how often a tail looks where the connector's tasks are.
const followInterval = time.Second

// tail answers with a handler, which is not held to requestTimeout.
func tail(c *call) (reply, error) {
	millis, err := c.count("duration_ms", 0)
	if err != nil || c.Method == http.MethodHead {
		return reply{code: http.StatusOK}, err
	}
	return found(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		t := &tailing{call: c, events: make(chan tailEvent), feeds: map[string]*feed{}}
		t.stream = lineStream{call: c, w: w, r: r, onFailure: cancel}
		defer t.running.Wait()
		defer cancel()
		if err := t.run(ctx, time.Duration(millis)*time.Millisecond); err != nil && ctx.Err() == nil {
			t.stream.finish(operationLine{Error: asError(err)})
		}
	}), nil)
}

// tailing merges the tails of the workers that run a connector's tasks. The request's
// goroutine owns it, and each feed has a goroutine that sends it events.
type tailing struct {
	call    *call
	stream  lineStream
	events  chan tailEvent
	feeds   map[string]*feed // by the worker's URL, which is "" for this one
	running sync.WaitGroup
}

// feed is the tail of one worker's tasks.
type feed struct {
	url  string
	stop context.CancelFunc // nil while it does not run
	// worker is set once it is being watched, and notice to why it last could not be.
	worker, notice string
}

// tailEvent is a line of a feed, or its end.
type tailEvent struct {
	from  *feed
	line  runtime.TailLine
	ended bool
	err   error
}

func (t *tailing) run(ctx context.Context, duration time.Duration) error {
	var timeUp <-chan time.Time
	if duration > 0 {
		timeUp = time.After(duration)
	}
	follow, repeat := time.NewTicker(followInterval), time.NewTicker(repeatInterval)
	defer follow.Stop()
	defer repeat.Stop()
	err := t.follow(ctx)
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-timeUp:
			t.sayWatching()
			return nil
		case <-follow.C:
			err = t.follow(ctx)
		case <-repeat.C:
			t.sayWatching()
		case event := <-t.events:
			err = t.take(event)
		}
	}
	return err
}

// follow starts and stops feeds, so that there is one for this worker and each with a task.
func (t *tailing) follow(ctx context.Context) error {
	urls, err := t.call.worker.OtherWorkers(ctx, t.call.name())
	if err != nil {
		return err
	}
	if t.call.flag("local", false) {
		urls = nil
	}
	urls = append(urls, "")
	for url, f := range t.feeds {
		if !slices.Contains(urls, url) {
			if delete(t.feeds, url); f.stop != nil {
				f.stop()
			}
		}
	}
	for _, url := range urls {
		if t.feeds[url] == nil {
			t.feeds[url] = &feed{url: url}
		}
		if f := t.feeds[url]; f.stop == nil {
			t.start(ctx, f)
		}
	}
	return nil
}

func (t *tailing) start(ctx context.Context, f *feed) {
	ctx, stop := context.WithCancel(ctx)
	f.stop = stop
	pass := func(event tailEvent) {
		select {
		case t.events <- event:
		case <-ctx.Done():
		}
	}
	send := func(line runtime.TailLine) { pass(tailEvent{from: f, line: line}) }
	name := t.call.name()
	t.running.Go(func() {
		defer stop()
		var err error
		if f.url == "" {
			err = t.call.worker.Tail(ctx, name, send)
		} else {
			err = t.call.tailPeer(ctx, f.url+"/connectors/"+escapeSegment(name)+"/tail?local=true", send)
		}
		pass(tailEvent{from: f, ended: true, err: err})
	})
}

func (t *tailing) take(event tailEvent) error {
	switch f := event.from; {
	case event.ended && f.url == "":
		return event.err
	case event.ended:
		f.stop, f.worker = nil, ""
		if notice := fmt.Sprintf("The tasks on the worker at %s are not shown: %v", f.url, event.err); notice != f.notice {
			f.notice = notice
			t.stream.write(runtime.TailLine{Notice: notice})
		}
	case event.line.Watching == nil:
		t.stream.write(event.line)
	case f.worker == "" && len(event.line.Watching) > 0:
		f.worker, f.notice = event.line.Watching[0], ""
		if !slices.ContainsFunc(slices.Collect(maps.Values(t.feeds)), (*feed).isStarting) {
			t.sayWatching()
		}
	}
	return nil
}

func (f *feed) isStarting() bool { return f.worker == "" && f.notice == "" }

func (t *tailing) sayWatching() {
	workers := []string{}
	for _, f := range t.feeds {
		if f.worker != "" {
			workers = append(workers, f.worker)
		}
	}
	slices.Sort(workers)
	t.stream.write(runtime.TailLine{Watching: workers})
}

// tailPeer relays another worker's lines, with the caller's login, and returns why they ended.
func (c *call) tailPeer(ctx context.Context, url string, send func(runtime.TailLine)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	const silenceLimit = 3 * repeatInterval
	silence := time.AfterFunc(silenceLimit, func() { cancel(fmt.Errorf("it sent nothing for %v", silenceLimit)) })
	defer silence.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return withoutURL(err)
	}
	if login := c.Header.Get("Authorization"); login != "" {
		request.Header.Set("Authorization", login)
	}
	peers := *c.peers
	peers.Timeout = 0
	response, err := peers.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		refused := runtime.Error{Message: response.Status}
		_ = json.NewDecoder(io.LimitReader(response.Body, smallBody)).Decode(&refused) // the status says enough
		return &refused
	}
	for lines := json.NewDecoder(response.Body); ; {
		var line runtime.TailLine
		switch err := lines.Decode(&line); {
		case errors.Is(err, io.EOF):
			return errors.New("it closed the connection")
		case err != nil:
			return err
		case line.Error != nil:
			return line.Error
		}
		silence.Stop() // a slow client is not the peer's silence
		send(line)
		silence.Reset(silenceLimit)
	}
}
