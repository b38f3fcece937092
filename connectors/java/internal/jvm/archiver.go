package jvm

import (
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	loadedName = "loaded-classes"
	// Tasks have started once they load no class for settleTime, or after settleRounds of it.
	settleTime, settleRounds = 3 * time.Second, 20
)

// archiveClasses waits for the JVM's first tasks to start, and then updates the archive.
// A JVM that has not recorded its classes leaves that to the next.
func (p *process) archiveClasses(a *archive, recorded bool, exited <-chan struct{}) {
	select {
	case <-p.ready:
	case <-exited:
		return
	}
	plugins, ok := p.settledClasses()
	if !ok {
		return
	}
	if !recorded {
		a.markIfOutgrown(plugins)
		return
	}
	runtime.LockOSThread() // as in run
	defer runtime.UnlockOSThread()
	var made bool
	loaded, err := os.ReadFile(filepath.Join(p.folder, loadedName))
	if err == nil {
		made, err = a.update(p.running, loaded, plugins)
	}
	switch log := p.supervisor.log(); {
	case err != nil && made:
		log.Info("Archived the Java classes, but could not write all the files beside them", "folder", a.folder, "cause", err)
	case err != nil:
		log.Info("Could not archive the Java classes, so later starts will be no faster", "folder", a.folder, "cause", err)
	case made:
		log.Info("Archived the Java classes, so that later starts are faster", "folder", a.folder)
	}
}

func (p *process) settledClasses() (list string, ok bool) {
	for round := 0; signal.Sleep(p.running, settleTime); {
		if !p.hasTask() {
			continue
		}
		answer, err := p.control.Call(p.running, "classes", nil)
		if err != nil {
			break
		}
		before := list
		if list, round = answer.Text(), round+1; round > 1 && list == before || round == settleRounds {
			return list, true
		}
	}
	return "", false
}

func (p *process) hasTask() bool {
	p.supervisor.mu.Lock()
	defer p.supervisor.mu.Unlock()
	for j := range p.jobs {
		if j.spec.Kind == "source" || j.spec.Kind == "sink" {
			return true
		}
	}
	return false
}
