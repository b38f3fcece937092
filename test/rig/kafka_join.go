package rig

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// AddBroker starts a broker that the cluster has never known, and returns when it
// serves. It is not a controller.
func (k *Kafka) AddBroker() error {
	server, err := brokerServer(k.options)
	if err != nil {
		return err
	}
	id := len(k.Brokers)
	p, err := newProcess("broker" + strconv.Itoa(id))
	if err != nil {
		return err
	}
	b := &Broker{Process: p, ID: id, bound: map[string]string{}, advertised: map[string]string{}}
	err = b.takeAddresses(k.options)
	properties := k.properties(b, k.options) // before b is listed, or it would be a voter
	k.Brokers = append(k.Brokers, b)
	if err != nil {
		return err
	}
	properties["process.roles"] = "broker"
	for _, key := range []string{"listeners", "advertised.listeners"} {
		properties[key] = strings.Join(slices.DeleteFunc(strings.Split(properties[key], ","), func(listener string) bool {
			return strings.HasPrefix(listener, controllerListener+":")
		}), ",")
	}
	if err := WriteProperties(filepath.Join(b.dir, "server.properties"), properties); err != nil {
		return err
	}
	if _, err := server.launch(b.Process); err != nil {
		return err
	}
	return b.await(func() error { return b.serves(len(k.Brokers)) })
}
