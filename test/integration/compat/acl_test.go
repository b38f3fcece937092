//go:build integration

package compat

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-connect/penstock/test/rig"
)

// denialTimeout is shorter than the rig's, since a fault here can hold up dozens of subtests.
const denialTimeout = 45 * time.Second

func TestTheDocumentedRightsAreEnough(t *testing.T) {
	t.Parallel()
	complaint := regexp.MustCompile(`(?i).*(authoriz|denied|grant).*`)
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			d := deploy(t, s)
			rig.Check(t, d.worker.WaitHealthy())
			d.createCompanion()
			rig.Check(t, d.worker.CreateConnector(d.name, d.config))
			rig.Eventually(t, denialTimeout, d.done)
			// A second start finds its topics there, and checks them.
			rig.Check(t, d.worker.Restart())
			rig.Check(t, d.worker.WaitState(d.name, "RUNNING", 1))
			status, err := d.worker.Status(d.name)
			rig.Check(t, err)
			terminate(t, d.worker)
			if line := complaint.FindString(traces(status) + "\n" + d.worker.Log()); line != "" {
				t.Errorf("a right is missing from the manual: %s", line)
			}
		})
	}
}

func scenarioFor(t *testing.T, r right) scenario {
	i := slices.IndexFunc(scenarios, func(s scenario) bool { return slices.Contains(s.uses, r.use) })
	if i < 0 {
		t.Fatalf("no scenario has the use %q", r.use)
	}
	return scenarios[i]
}

// names reports whether one line of text has both the right's operation and its resource.
func (d *deployment) names(r right, text string) bool {
	_, resources := d.resources(r)
	operation := regexp.MustCompile(`\b` + r.operation + `\b`)
	for line := range strings.Lines(text) {
		if operation.MatchString(line) && slices.ContainsFunc(resources, func(name string) bool { return strings.Contains(line, name) }) {
			return true
		}
	}
	return false
}

// awaitDenial creates the connector, if the worker gets that far.
func (d *deployment) awaitDenial(r right) {
	deniedAtStart := false
	rig.Eventually(d.t, rig.Patience, func() error {
		if deniedAtStart = r.logged && d.names(r, d.worker.Log()); deniedAtStart {
			return nil
		}
		return d.worker.Healthy()
	})
	if deniedAtStart {
		return
	}
	d.createCompanion()
	_, _ = d.worker.Do(http.MethodPut, "/connectors/"+d.name+"/config", d.config) // a denial may refuse it
	// Only a topic that is already there is checked, and an empty one is not read.
	startsEmpty := slices.Contains([]string{"The connector's offset topic", "The ledger topic", "The checkpoints topic"}, r.resource)
	if r.logged && r.operation == "DescribeConfigs" || startsEmpty && r.operation == "Read" {
		rig.Eventually(d.t, denialTimeout, d.done)
		rig.Check(d.t, d.worker.Restart())
	}
	rig.Eventually(d.t, denialTimeout, func() error {
		if r.logged {
			if !d.names(r, d.worker.Log()) {
				return fmt.Errorf("the log does not name %v", r)
			}
			return nil
		}
		if r.printed {
			if err := d.done(); err == nil || !d.names(r, err.Error()) {
				return errors.Join(fmt.Errorf("no command names %v", r), err)
			}
			return nil
		}
		status, err := d.worker.Status(d.name)
		if err == nil && !d.names(r, traces(status)) {
			err = fmt.Errorf("the status does not name %v: %+v", r, status)
		}
		return err
	})
}

func TestEachDocumentedRightIsNeededAndItsDenialNamesIt(t *testing.T) {
	t.Parallel()
	for _, r := range documentedRights(t) {
		t.Run(r.String(), func(t *testing.T) {
			t.Parallel()
			deploy(t, scenarioFor(t, r), r).awaitDenial(r)
		})
	}
}

func TestDoctorReportsTasksThatLackRights(t *testing.T) {
	t.Parallel()
	binary, err := rig.PenstockBinary()
	rig.Check(t, err)
	keepRunning := []string{"`offsets.storage.topic`", mapUse, syncsUse, checkpointsUse}
	for _, r := range documentedRights(t) {
		if r.logged || r.printed || r.operation != "Write" && r.operation != "Read" || slices.Contains(keepRunning, r.use) {
			continue
		}
		t.Run(r.String(), func(t *testing.T) {
			t.Parallel()
			d := deploy(t, scenarioFor(t, r), r)
			d.awaitDenial(r)
			doctor := exec.CommandContext(t.Context(), binary, "doctor", "worker.properties")
			doctor.Dir = d.worker.Dir()
			report, err := rig.Output(doctor)
			failures := regexp.MustCompile(`(?m)^FAIL .*`).FindAllString(string(report), -1)
			if err == nil || !d.names(r, strings.Join(failures, "\n")) {
				t.Errorf("doctor does not fail with %v:\n%s", r, report)
			}
		})
	}
}
