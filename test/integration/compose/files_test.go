//go:build integration

package compose_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/test/rig"
)

const (
	root            = "../../.."
	debeziumExample = "examples/debezium"
)

func readFile(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(root, name))
	rig.Check(t, err)
	return string(text)
}

// service is an entry of docker-compose.yml, as Compose resolves it.
type service struct {
	Image               string
	Build               struct{ Target string }
	Entrypoint, Command []string
	Environment         map[string]string
	Healthcheck         struct{ Test []string }
	Ports               []struct {
		HostIP    string `json:"host_ip"`
		Published string
		Target    int
	}
}

func loadServices(t *testing.T, dir string) map[string]service {
	args := []string{"config", "--format", "json"}
	compose := exec.Command("docker-compose", args...)
	if compose.Err != nil {
		compose = exec.Command("docker", append([]string{"compose"}, args...)...)
	}
	compose.Dir = filepath.Join(root, dir)
	resolved, err := rig.Output(compose)
	rig.Check(t, err)
	var file struct{ Services map[string]service }
	rig.Check(t, json.Unmarshal(resolved, &file))
	return file.Services
}

// image is what a stage of the Dockerfile tells a container.
type image struct {
	entrypoint, command, healthcheck []string
	environment                      map[string]string
	user                             string
	run                              string // the last command that builds it
}

// loadImage reads the stage of that name. The last has none.
func loadImage(t *testing.T, target string) image {
	var i *image
	stages := map[string]*image{}
	for line := range strings.Lines(readFile(t, "Dockerfile")) {
		switch instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " "); instruction {
		case "FROM":
			_, name, _ := strings.Cut(rest, " AS ")
			i = &image{environment: map[string]string{}}
			stages[name] = i
		case "RUN":
			i.run = rest
		case "ENV":
			key, value, _ := strings.Cut(rest, "=")
			i.environment[key] = value
		case "USER":
			i.user = rest
		case "ENTRYPOINT":
			rig.Check(t, json.Unmarshal([]byte(rest), &i.entrypoint))
		case "CMD":
			rig.Check(t, json.Unmarshal([]byte(rest), &i.command))
		case "HEALTHCHECK":
			_, command, _ := strings.Cut(rest, "CMD ")
			rig.Check(t, json.Unmarshal([]byte(command), &i.healthcheck))
		}
	}
	if i != stages[""] || stages[target] == nil {
		t.Fatalf("the Dockerfile must have a stage %q, and end with one that has no name", target)
	}
	return *stages[target]
}

// step is an sh block of the walk-through, and the text block right after it.
type step struct{ script, output string }

var stepPattern = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:```text\n(.*?)```\n)?")

func loadSteps(t *testing.T, page string) []step {
	var steps []step
	for _, match := range stepPattern.FindAllStringSubmatch(readFile(t, page), -1) {
		steps = append(steps, step{match[1], match[2]})
	}
	return steps
}

// matches compares output with the step's, white space aside; "..." is any text.
func (s step) matches(output string) bool {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	pattern := strings.ReplaceAll(regexp.QuoteMeta(squeeze(s.output)), `\.\.\.`, ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(squeeze(output))
}
