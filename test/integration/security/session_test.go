//go:build integration

package security_test

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-connect/penstock/test/rig"
)

// outlastALogin logs in on the SHORT listener and never renews. It returns once
// the broker has ended that session, so every earlier one has expired too.
func outlastALogin(t *testing.T) {
	t.Helper()
	conn, err := net.Dial("tcp", broker.ListenerBootstrap("SHORT"))
	rig.Check(t, err)
	defer conn.Close()
	rig.Check(t, conn.SetDeadline(time.Now().Add(2*rig.Patience)))
	mechanism := scram.Auth{User: "worker", Pass: password}.AsSha512Mechanism()
	_, err = roundTrip(conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanism.Name()})
	rig.Check(t, err)
	session, message, err := mechanism.Authenticate(t.Context(), "")
	rig.Check(t, err)
	for done := false; !done; {
		response, err := roundTrip(conn, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message})
		rig.Check(t, err)
		reply := response.(*kmsg.SASLAuthenticateResponse)
		rig.Check(t, kerr.ErrorForCode(reply.ErrorCode))
		done, message, err = session.Challenge(reply.SASLAuthBytes)
		rig.Check(t, err)
	}
	rig.Eventually(t, rig.Patience, func() error {
		_, err := roundTrip(conn, &kmsg.ApiVersionsRequest{})
		if errors.Is(err, io.EOF) {
			return nil
		}
		return errors.Join(errors.New("the broker has not ended the session"), err)
	})
}

// roundTrip is for request versions with the old, fixed header.
func roundTrip(conn net.Conn, request kmsg.Request) (kmsg.Response, error) {
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, 0)); err != nil {
		return nil, err
	}
	var header struct{ Size, CorrelationID int32 }
	if err := binary.Read(conn, binary.BigEndian, &header); err != nil {
		return nil, err
	}
	body := make([]byte, header.Size-4)
	if _, err := io.ReadFull(conn, body); err != nil {
		return nil, err
	}
	response := request.ResponseKind()
	return response, response.ReadFrom(body)
}
