package rig

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// Patience bounds the rig's own waits. It is long because machines under test
// are often overloaded, and a wait ends as soon as its condition holds.
const Patience = 3 * time.Minute

// Component is anything the rig runs.
type Component interface {
	// Stop ends the component at once and removes its files.
	Stop()
	// Tail returns the end of its log.
	Tail() string
}

// Finish ends a TestMain: it prints the components' logs if the exit code is
// not zero, stops them and returns the code.
func Finish(code int, components ...Component) int {
	for _, c := range components {
		if code != 0 {
			fmt.Fprintln(os.Stderr, c.Tail())
		}
		c.Stop()
	}
	return code
}

// Cleanup stops c when the test ends, showing its log if the test failed.
func Cleanup(t testing.TB, c Component) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Tail())
		}
		c.Stop()
	})
}

func adopt[C Component](t testing.TB, c C, err error) C {
	t.Helper()
	Check(t, err)
	Cleanup(t, c)
	return c
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually ends the test unless condition returns nil within timeout.
func Eventually(t testing.TB, timeout time.Duration, condition func() error) {
	t.Helper()
	Check(t, Wait(timeout, condition))
}

// Wait calls condition until it returns nil. After timeout it returns the last
// error.
func Wait(timeout time.Duration, condition func() error) error {
	return waitUnless(timeout, nil, condition)
}

// waitUnless is Wait, cut short when exited is closed.
func waitUnless(timeout time.Duration, exited <-chan struct{}, condition func() error) error {
	deadline := time.Now().Add(timeout)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := condition()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("still after %v: %w", timeout, err)
		}
		select {
		case <-exited:
			return fmt.Errorf("the process has exited: %w", err)
		case <-time.After(pause):
		}
	}
}

// Name returns prefix with a random ending that is valid in the name of a
// topic, group, subscription or connector.
func Name(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }
