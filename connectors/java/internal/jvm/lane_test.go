package jvm

import (
	"bufio"
	"context"
	"errors"
	"net"
	"testing"
)

func TestASlowCallIsNotSaidToHaveTimedOut(t *testing.T) {
	conn, silent := net.Pipe()
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, err := (&Lane{conn: conn, in: bufio.NewReader(conn), owed: "start"}).await(ctx)
	if !errors.Is(err, context.DeadlineExceeded) || err.Error() != "the Java plugin has not returned from start" {
		t.Errorf("got %v", err)
	}
}
