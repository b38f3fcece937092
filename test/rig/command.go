package rig

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// Outcome is what a command printed, and how it ended.
type Outcome struct {
	Code           int // the exit code
	Stdout, Stderr string
}

// JSON decodes the standard output into v.
func (o Outcome) JSON(v any) error {
	if err := json.Unmarshal([]byte(o.Stdout), v); err != nil {
		return fmt.Errorf("decode the output: %w: %v", err, o)
	}
	return nil
}

// String gives the exit code and all the output.
func (o Outcome) String() string {
	return fmt.Sprintf("exit code %d\n%s%s", o.Code, o.Stdout, o.Stderr)
}

// RunPenstock runs the penstock binary to its end. No exit code is an error, but
// running for longer than Patience is.
func RunPenstock(args ...string) (Outcome, error) {
	binary, err := PenstockBinary()
	if err != nil {
		return Outcome{}, err
	}
	cmd := exec.Command(binary, args...)
	if cmd.Env, err = sealedEnv(); err != nil {
		return Outcome{}, err
	}
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	r, err := startRun(cmd)
	if err != nil {
		return Outcome{}, err
	}
	select {
	case <-r.exited:
	case <-time.After(Patience):
		_ = cmd.Process.Kill() // it can only refuse by being gone
		<-r.exited
		err = fmt.Errorf("penstock %s had not ended after %v\n%s%s", strings.Join(args, " "), Patience, &stdout, &stderr)
	}
	return Outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}, err
}
