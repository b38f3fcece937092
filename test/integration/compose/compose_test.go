//go:build integration

// Package compose_test runs docker-compose.yml's workers and the walk-through
// without a Docker engine: the same commands and environment, on the rig's
// addresses.
package compose_test

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

var workers = []string{"worker1", "worker2"}

func TestFilesAreSafeToRun(t *testing.T) {
	pinned := regexp.MustCompile(`:\d+\.\d+\.\d+|^postgres:\d+\.\d+$`) // PostgreSQL's releases have two numbers
	for _, dir := range []string{".", debeziumExample} {
		for name, s := range loadServices(t, dir) {
			if s.Image != "" && !pinned.MatchString(s.Image) {
				t.Errorf("%s: image %s is not pinned", name, s.Image)
			}
			for _, port := range s.Ports {
				if port.HostIP != "127.0.0.1" {
					t.Errorf("%s: port %s is published beyond loopback", name, port.Published)
				}
			}
			if user, _, _ := strings.Cut(loadImage(t, s.Build.Target).user, ":"); s.Image == "" && slices.Contains([]string{"", "0", "root"}, user) {
				t.Errorf("%s: the image runs as root: USER %q", name, user)
			}
		}
	}
}

func TestWalkThrough(t *testing.T) {
	services := loadServices(t, ".")
	c := newCluster(t, services)
	c.mustRun(t, services["pubsub"].Healthcheck.Test[1:])
	c.mustRun(t, services["pubsub-setup"].Command)
	c.mustRun(t, services["pubsub-setup"].Command) // as a second `up` does
	var healthchecks []func() error
	for _, name := range workers {
		healthchecks = append(healthchecks, c.startWorker(t, name, services[name]))
	}
	for _, healthy := range healthchecks {
		rig.Eventually(t, rig.Patience, healthy)
	}
	c.followPage(t, "examples/README.md")
}

func (c cluster) followPage(t *testing.T, page string) {
	steps := loadSteps(t, page)
	last := len(steps) - 1
	if last < 2 || !strings.HasPrefix(steps[0].script, "docker compose up") || !strings.HasPrefix(steps[last].script, "docker compose down") {
		t.Fatalf("want steps between `docker compose up` and `down`, got %q", steps)
	}
	for _, s := range steps[1:last] {
		c.follow(t, s)
	}
}

// cluster stands where the containers would.
type cluster struct {
	dir     string            // holds examples/, readdressed
	workers map[string]string // REST address by service
	moved   *strings.Replacer // from the files' addresses to the rig's
}

// kafkaMoves are pairs of what the files say and what stands for it.
func kafkaMoves(t *testing.T, kafka *rig.Kafka) []string {
	classPath, err := rig.KafkaClassPath()
	rig.Check(t, err)
	consumer := rig.JavaCommand(classPath, "org.apache.kafka.tools.consumer.ConsoleConsumer", "--timeout-ms", "120000")
	return []string{
		"docker compose exec kafka /opt/kafka/bin/kafka-console-consumer.sh", "'" + strings.Join(consumer.Args, "' '") + "'",
		"kafka:19092", kafka.Bootstrap(),
	}
}

func newCluster(t *testing.T, services map[string]service) cluster {
	kafka, emulator := rig.NewKafka(t, rig.KafkaOptions{}), rig.NewEmulator(t)
	moves := append(kafkaMoves(t, kafka), "pubsub:8085", emulator.Addr, "localhost:"+services["pubsub"].Ports[0].Published, emulator.Addr)
	c := cluster{dir: t.TempDir(), workers: map[string]string{}}
	for _, name := range workers {
		addr, err := rig.FreeAddr()
		rig.Check(t, err)
		c.workers[name] = addr
		moves = append(moves, "localhost:"+services[name].Ports[0].Published, c.workers[name])
	}
	c.moved = strings.NewReplacer(moves...)

	files, err := filepath.Glob(filepath.Join(root, "examples", "*.json"))
	rig.Check(t, err)
	rig.Check(t, os.Mkdir(filepath.Join(c.dir, "examples"), 0o755))
	for _, file := range files {
		name := filepath.Join("examples", filepath.Base(file))
		rig.Check(t, os.WriteFile(filepath.Join(c.dir, name), []byte(c.moved.Replace(readFile(t, name))), 0o644))
	}
	return c
}

// startWorker runs a service as its container would, and returns its health check.
func (c cluster) startWorker(t *testing.T, name string, s service) func() error {
	i := loadImage(t, s.Build.Target)
	if s.Entrypoint != nil || s.Command != nil || s.Healthcheck.Test != nil {
		t.Fatalf("%s overrides the image's command or health check, which this test does not follow", name)
	}
	settings := i.environment
	maps.Copy(settings, s.Environment)
	host, port, _ := net.SplitHostPort(c.workers[name])
	for key, move := range map[string][2]string{
		"CONNECT_REST_HOST_NAME":            {"0.0.0.0", host},
		"CONNECT_REST_ADVERTISED_HOST_NAME": {name, host},
		"CONNECT_REST_PORT":                 {strconv.Itoa(s.Ports[0].Target), port},
	} {
		if settings[key] != move[0] {
			t.Fatalf("%s: %s is %q, but must be %q in a container", name, key, settings[key], move[0])
		}
		settings[key] = move[1]
	}
	var env []string
	for key, value := range settings {
		env = append(env, key+"="+c.moved.Replace(value))
	}

	binary, err := rig.PenstockBinary()
	rig.Check(t, err)
	if i.entrypoint[0] != "penstock" || i.healthcheck[0] != "penstock" {
		t.Fatalf("the image holds only penstock, but runs %q and %q", i.entrypoint, i.healthcheck)
	}
	worker, err := rig.StartProcess(name, env, slices.Concat([]string{binary}, i.entrypoint[1:], i.command)...)
	rig.Check(t, err)
	rig.Cleanup(t, worker)
	return func() error {
		if !worker.Running() {
			t.Fatalf("%s has exited", name)
		}
		check := exec.Command(binary, i.healthcheck[1:]...)
		check.Env = env
		_, err := rig.Output(check)
		return err
	}
}

func (c cluster) run(argv ...string) (string, error) {
	cmd := exec.Command(argv[0])
	for _, arg := range argv[1:] {
		arg = c.moved.Replace(arg)
		if strings.Contains(arg, "localhost:") || strings.Contains(arg, "docker compose") {
			return "", fmt.Errorf("no part of the rig stands for: %s", arg)
		}
		cmd.Args = append(cmd.Args, arg)
	}
	cmd.Dir, cmd.Env = c.dir, append(os.Environ(), "no_proxy=127.0.0.1")
	output, err := rig.Output(cmd)
	return string(output), err
}

func (c cluster) mustRun(t *testing.T, argv []string) {
	t.Helper()
	_, err := c.run(argv...)
	rig.Check(t, err)
}

// follow runs a step that changes something once, and one that only looks until
// it sees what the page shows.
func (c cluster) follow(t *testing.T, s step) {
	t.Helper()
	try := func() error {
		output, err := c.run("sh", "-ec", s.script)
		if err != nil {
			t.Fatalf("%s%v", s.script, err)
		}
		if !s.matches(output) {
			return fmt.Errorf("%sprinted\n%s\nbut the page shows\n%s", s.script, output, s.output)
		}
		return nil
	}
	if strings.Contains(s.script, " -X ") {
		rig.Check(t, try())
	} else {
		rig.Eventually(t, rig.Patience, try)
	}
}
