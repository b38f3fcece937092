package publisher

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestRefusedNameComesWithTheRule(t *testing.T) {
	err := publishError("ab", status.Error(codes.InvalidArgument, "Invalid name"))
	if !strings.Contains(err.Error(), "3 to 255 characters") {
		t.Errorf("got %v", err)
	}
}
