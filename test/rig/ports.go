package rig

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports come from below the ephemeral ranges of Linux and macOS, so no outgoing
// connection takes one while its server is down. A program claims a block by
// listening on the block's first port until it exits, which keeps other
// programs that use the rig out of it.
const (
	firstPort  = 20000
	blockPorts = 50
	portBlocks = 240
)

var ports struct {
	sync.Mutex
	claims    []net.Listener
	next, end int
}

// FreeAddr returns a loopback host:port that is free, and that the rig gives to
// nobody else while this program runs.
func FreeAddr() (string, error) {
	ports.Lock()
	defer ports.Unlock()
	for {
		if ports.next == ports.end {
			if err := claimBlock(); err != nil {
				return "", err
			}
		}
		addr := loopback(ports.next)
		ports.next++
		if isFree(addr) {
			return addr, nil
		}
	}
}

func claimBlock() error {
	for _, block := range rand.Perm(portBlocks) {
		first := firstPort + block*blockPorts
		if claim, err := net.Listen("tcp", loopback(first)); err == nil {
			ports.claims = append(ports.claims, claim)
			ports.next, ports.end = first+1, first+blockPorts
			return nil
		}
	}
	return errors.New("no free block of loopback ports")
}

// isFree holds off forks, since a child would keep the probe's socket bound
// until its exec.
func isFree(addr string) bool {
	forking.Lock()
	defer forking.Unlock()
	probe, err := net.Listen("tcp", addr)
	return err == nil && probe.Close() == nil
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
