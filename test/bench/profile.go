package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/penstock-connect/penstock/test/bench/profiler"
	"github.com/penstock-connect/penstock/test/rig"
)

const profiledMain = "./test/bench/profiled"

// askForProfile has the child processes record a profile, and leaves out all sides but Penstock.
func (o *options) askForProfile(chosen []row) (err error) {
	if len(chosen) != 1 || chosen[0].name == "restart" || o.against != "" {
		return errors.New("-profile takes one row in -rows, other than restart, and no -against")
	}
	if o.profile, err = filepath.Abs(o.profile); err != nil {
		return err
	}
	o.sides = penstock.name + "," + largeCase.name
	return os.Setenv(profiler.PathVariable, o.profile)
}

// saveProfile has a process that is about to be stopped write its profile, if it records one.
func (b *bench) saveProfile(p *rig.Process) {
	saved := func() (bool, error) {
		_, err := os.Stat(profiler.Draft(b.profile, p.Pid()))
		return err != nil, nil
	}
	if done, _ := saved(); b.profile == "" || done || !p.Running() {
		return
	}
	p.Thaw()
	p.Signal(profiler.SaveSignal)
	if err := b.await("the profile", saved); err != nil {
		log.Print(err)
	}
}
