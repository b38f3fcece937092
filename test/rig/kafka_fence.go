package rig

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/test/rig/proxy"
)

// proxyInnerListeners advertises the listeners that the cluster itself uses behind proxies.
func (b *Broker) proxyInnerListeners() error {
	b.inner = map[string]*proxy.Proxy{}
	for _, listener := range []string{controllerListener, directListener} {
		addr, err := FreeAddr()
		if err != nil {
			return err
		}
		p, err := proxy.StartAt(addr, b.bound[listener])
		if err != nil {
			return err
		}
		b.inner[listener], b.advertised[listener] = p, addr
	}
	return nil
}

// Fence cuts a broker of a Fenceable cluster off from the controllers, and keeps
// the other brokers and the rig from reaching it. Clients of Bootstrap still reach
// it, and get its old metadata. Fence returns once the others have dropped it.
func (k *Kafka) Fence(fenced *Broker) error {
	if fenced.inner == nil {
		return errors.New("the cluster was not started as Fenceable")
	}
	for _, p := range fenced.inner {
		p.Refuse()
		p.Cut()
	}
	// A node learns the controllers' addresses from the controllers, so it cannot
	// be given proxies of its own. Its requests are told by their client id.
	id := strconv.Itoa(fenced.ID)
	for _, b := range k.Brokers {
		b.inner[controllerListener].Bar(func(request []byte) bool {
			return strings.TrimPrefix(clientID(request), "raft-client-") == id
		})
	}
	return k.awaitListed(fenced, false)
}

// Unfence ends Fence, and returns once the other brokers list the broker again.
func (k *Kafka) Unfence(fenced *Broker) error {
	for _, b := range k.Brokers {
		for _, p := range b.inner {
			p.Heal()
		}
	}
	return k.awaitListed(fenced, true)
}

// clientID reads the client id in a Kafka request's header.
func clientID(request []byte) string {
	const start = 4 + 2 + 2 + 4 + 2 // size, API key, version, correlation id and the id's length
	if len(request) < start {
		return ""
	}
	length := int(binary.BigEndian.Uint16(request[start-2:]))
	return string(request[start:min(start+length, len(request))])
}

func (k *Kafka) awaitListed(broker *Broker, want bool) error {
	return Wait(Patience, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		for _, peer := range k.Brokers {
			if peer == broker {
				continue
			}
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{}
			reply, err := request.RequestWith(ctx, k.client.SeedBrokers()[peer.ID])
			if err != nil {
				return err
			}
			listed := slices.ContainsFunc(reply.Brokers, func(b kmsg.MetadataResponseBroker) bool { return int(b.NodeID) == broker.ID })
			if listed != want {
				return fmt.Errorf("broker %d lists broker %d: %v", peer.ID, broker.ID, listed)
			}
		}
		return nil
	})
}
