// Package conn connects to Pub/Sub or an emulator: the endpoint, the credentials and their tokens.
package conn

import (
	"errors"
	"fmt"
	"os"
	"regexp"

	"google.golang.org/grpc"

	"github.com/penstock-connect/penstock/connect"
)

const (
	defaultEndpoint = "pubsub.googleapis.com:443"
	// EmulatorVariable is the environment variable that holds an emulator's address.
	EmulatorVariable = "PUBSUB_EMULATOR_HOST"
)

var hostAndPort = regexp.MustCompile(`^([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?$`)

// Settings say where Pub/Sub is and how to log in.
type Settings struct {
	// PreferVariable puts EmulatorVariable ahead of a configured emulator's endpoint.
	PreferVariable bool
	// Detector finds credentials when none are configured. Declare sets it to Google's.
	Detector Detector
	// DialOptions are added to each connection's own.
	DialOptions []grpc.DialOption

	endpoint, endpointKey string
	emulator              bool
	emulatorKey           string
	logins                []*login // the first that is set is used
}

// Declare declares the endpoint, the emulator switch and gcp.credentials.*.
func (s *Settings) Declare(c *connect.Config, endpointKey, emulatorKey string) {
	s.endpointKey, s.emulatorKey, s.Detector = endpointKey, emulatorKey, googleDetector
	c.String(&s.endpoint, endpointKey, "Host and port of Pub/Sub, such as a regional endpoint or an emulator.").
		Default(defaultEndpoint).Validate(checkAddress)
	c.Bool(&s.emulator, emulatorKey, "Whether "+endpointKey+" is an emulator, reached in plaintext with no credentials. "+
		"Setting "+EmulatorVariable+" in the worker's environment turns this on too.").Default("false")
	s.DeclareLogin(c, "gcp.credentials", "")
}

func checkAddress(text string) error {
	if text != "" && !hostAndPort.MatchString(text) {
		return errors.New("use host:port, with no scheme or path")
	}
	return nil
}

// target returns the address to dial, and whether it is an emulator's.
func (s *Settings) target() (address string, emulator bool, err error) {
	variable := os.Getenv(EmulatorVariable)
	given := s.endpoint != "" && s.endpoint != defaultEndpoint
	switch {
	case variable != "" && (!given || s.emulator && s.PreferVariable):
		if err := checkAddress(variable); err != nil {
			return "", false, fmt.Errorf("%s is %q: %w", EmulatorVariable, variable, err)
		}
		return variable, true, nil
	case given:
		return s.endpoint, s.emulator || variable != "", nil
	case s.emulator:
		return "", false, fmt.Errorf("%s is true but the emulator has no address: set %s or %s", s.emulatorKey, s.endpointKey, EmulatorVariable)
	}
	return defaultEndpoint, false, nil
}
