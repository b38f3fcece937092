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

const root = "../../.."

func readFile(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(root, name))
	rig.Check(t, err)
	return string(text)
}

// service is an entry of docker-compose.yml, as Compose resolves it.
type service struct {
	Image               string
	Entrypoint, Command []string
	Environment         map[string]string
	Healthcheck         struct{ Test []string }
	Ports               []struct {
		HostIP    string `json:"host_ip"`
		Published string
		Target    int
	}
}

func loadServices(t *testing.T) map[string]service {
	args := []string{"config", "--format", "json"}
	compose := exec.Command("docker-compose", args...)
	if compose.Err != nil {
		compose = exec.Command("docker", append([]string{"compose"}, args...)...)
	}
	compose.Dir = root
	resolved, err := rig.Output(compose)
	rig.Check(t, err)
	var file struct{ Services map[string]service }
	rig.Check(t, json.Unmarshal(resolved, &file))
	return file.Services
}

// image is what the Dockerfile's last stage tells a container.
type image struct {
	entrypoint, command, healthcheck []string
	environment                      map[string]string
	user                             string
}

func loadImage(t *testing.T) image {
	var i image
	for line := range strings.Lines(readFile(t, "Dockerfile")) {
		switch instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " "); instruction {
		case "FROM":
			i = image{environment: map[string]string{}}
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
	return i
}

// step is an sh block of the walk-through, and the text block right after it.
type step struct{ script, output string }

var stepPattern = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:```text\n(.*?)```\n)?")

func loadSteps(t *testing.T) []step {
	var steps []step
	for _, match := range stepPattern.FindAllStringSubmatch(readFile(t, "examples/README.md"), -1) {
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
