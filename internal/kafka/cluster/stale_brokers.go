package cluster

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/kafka"
)

// A broker that is cut off from the controller but not from clients is fenced,
// and does not know it. It keeps answering from old metadata, as the leader and
// coordinator that it was. Only the other brokers can tell: they no longer list
// it, and they report newer leader epochs. So its answers are compared with theirs.
const (
	// trustPeriod is how long a broker is believed after one comparison.
	trustPeriod = time.Second
	// compareTimeout bounds a comparison that the caller can do without.
	compareTimeout = 2 * hedgeDelay
	// comparedBrokers bounds the brokers that one broker is compared with, and
	// so the connections that comparing keeps open.
	comparedBrokers = 3
	// silencePenalty is how long a broker that did not answer is asked last.
	silencePenalty = 30 * time.Second
	// FenceCheckInterval is how often those who stay with one broker look whether it was fenced.
	FenceCheckInterval = 2 * time.Second
)

// metadataAnswer is one broker's metadata.
type metadataAnswer struct {
	from  string
	reply *sarama.MetadataResponse
}

// comparison says with whom a broker's answer is compared.
type comparison int

const (
	// withOneIfDue is with another broker, unless that was done a moment ago or none answers.
	withOneIfDue comparison = iota
	// withOne is with another broker, which must answer.
	withOne
	// withAll is withOne, and then with every other broker that answers soon.
	withAll
)

// currentMetadata asks about topics: all for nil, none for an empty list.
func (c *Client) currentMetadata(ctx context.Context, topics []string, how comparison) (*sarama.MetadataResponse, error) {
	answer, err := c.askMetadata(ctx, c.candidates(), topics)
	if err != nil {
		return nil, err
	}
	mustCompare := how != withOneIfDue
	compare := mustCompare || !c.trusts(answer.from) || c.leaders.contradict(answer.reply)
	if compare {
		optional, cancel := context.WithTimeout(ctx, compareTimeout)
		defer cancel()
		if !mustCompare {
			ctx = optional
		}
		if answer, err = c.compareWithOthers(ctx, answer, topics); err != nil && mustCompare {
			return nil, connect.Retriable(fmt.Errorf("no other broker confirms the metadata of broker %s: %w", answer.from, err))
		}
	}
	if how == withAll {
		answer = c.compareWithAll(ctx, answer, topics)
	}
	c.leaders.keepNewest(answer.reply, time.Now())

	brokers := make(map[int32]string, len(answer.reply.Brokers))
	for _, broker := range answer.reply.Brokers {
		brokers[broker.ID()] = broker.Addr()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.brokers, c.preferred = brokers, answer.from
	if compare {
		c.trusted, c.comparedAt = answer.from, time.Now()
	}
	return answer.reply, nil
}

func (c *Client) trusts(address string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return address == c.trusted && time.Since(c.comparedAt) < trustPeriod
}

func (c *Client) askMetadata(ctx context.Context, addresses, topics []string) (metadataAnswer, error) {
	reply, from, err := askFirst(ctx, c, addresses, func(broker *sarama.Broker) (*sarama.MetadataResponse, error) {
		reply, err := broker.GetMetadata(&sarama.MetadataRequest{Version: 10, Topics: topics})
		if err == nil && len(reply.Brokers) == 0 {
			err = kafka.FromCode(sarama.ErrBrokerNotAvailable, new("it is still starting"))
		}
		return reply, err
	})
	if err == nil && reply.Version < MetadataOfKafka24 {
		forgetEpochs(reply)
	}
	return metadataAnswer{from, reply}, err
}

// compareWithOthers returns the newer of an answer and another broker's. With an
// error comes the best answer so far.
func (c *Client) compareWithOthers(ctx context.Context, answer metadataAnswer, topics []string) (metadataAnswer, error) {
	if len(answer.reply.Brokers) == 1 {
		return answer, nil
	}
	if !lists(answer.reply, answer.from) {
		// A bootstrap address may lead to any broker, so start from one that is known.
		known, err := c.askOthers(ctx, answer, topics)
		if err != nil {
			return answer, err
		}
		if !isNewer(answer.reply, known.reply) {
			answer = known
		}
	}
	other, err := c.askOthers(ctx, answer, topics)
	if err == nil && isNewer(other.reply, answer.reply) {
		return other, nil
	}
	return answer, err
}

// compareWithAll returns the newest answer of all brokers, in case several are fenced.
func (c *Client) compareWithAll(ctx context.Context, answer metadataAnswer, topics []string) metadataAnswer {
	ctx, cancel := context.WithTimeout(ctx, compareTimeout)
	defer cancel()
	others := make([]metadataAnswer, len(answer.reply.Brokers))
	var asking sync.WaitGroup
	for i, broker := range answer.reply.Brokers {
		if broker.Addr() != answer.from && len(others) > 2 {
			asking.Go(func() { others[i], _ = c.askMetadata(ctx, []string{broker.Addr()}, topics) })
		}
	}
	asking.Wait()
	for _, other := range others {
		if other.reply != nil && isNewer(other.reply, answer.reply) {
			answer = other
		}
	}
	return answer
}

// askOthers asks the brokers whose ids follow that of the one that answered,
// since neighbouring ids are usually in different racks.
func (c *Client) askOthers(ctx context.Context, answer metadataAnswer, topics []string) (metadataAnswer, error) {
	brokers := slices.SortedFunc(slices.Values(answer.reply.Brokers), func(a, b *sarama.Broker) int { return cmp.Compare(a.ID(), b.ID()) })
	own := slices.IndexFunc(brokers, func(b *sarama.Broker) bool { return b.Addr() == answer.from })
	var others []string
	for i := range brokers {
		if address := brokers[(own+1+i)%len(brokers)].Addr(); address != answer.from && len(others) < comparedBrokers {
			others = append(others, address)
		}
	}
	if len(others) == 0 {
		return answer, nil
	}
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	c.mu.Lock()
	for address, at := range c.silent {
		if time.Since(at) > silencePenalty {
			delete(c.silent, address)
		}
	}
	slices.SortStableFunc(others, func(a, b string) int { return c.silent[a].Compare(c.silent[b]) })
	c.mu.Unlock()

	other, err := c.askMetadata(ctx, others, topics)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, address := range others[:max(slices.Index(others, other.from), 0)] {
		c.silent[address] = time.Now()
	}
	return other, err
}

func lists(reply *sarama.MetadataResponse, address string) bool {
	return slices.ContainsFunc(reply.Brokers, func(b *sarama.Broker) bool { return b.Addr() == address })
}

func listsID(reply *sarama.MetadataResponse, id int32) bool {
	return slices.ContainsFunc(reply.Brokers, func(b *sarama.Broker) bool { return b.ID() == id })
}

// isNewer reports whether a shows a later state of the cluster than b. Leader
// epochs decide. If they are equal, a is newer if it has dropped a broker.
func isNewer(a, b *sarama.MetadataResponse) bool {
	if order := compareEpochs(a, b); order != 0 {
		return order > 0
	}
	return slices.ContainsFunc(b.Brokers, func(broker *sarama.Broker) bool { return !listsID(a, broker.ID()) })
}

// watchBrokers refreshes the list of brokers in the background, if it is old.
// It is for callers that stay with one broker and would not otherwise ask.
func (c *Client) watchBrokers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watching || len(c.brokers) < 2 || time.Since(c.comparedAt) < FenceCheckInterval {
		return
	}
	c.watching = true
	go func() {
		_, _ = c.Metadata(c.life, []string{}) // the caller's own requests report a fault
		c.mu.Lock()
		defer c.mu.Unlock()
		c.watching = false
	}()
}

// IsLive reports whether the latest metadata lists a broker.
func (c *Client) IsLive(brokerID int32) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.brokers[brokerID] != ""
}

// BrokerCount returns how many brokers the latest metadata lists.
func (c *Client) BrokerCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.brokers)
}
