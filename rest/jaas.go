package rest

import (
	"errors"
	"fmt"

	"github.com/penstock-connect/penstock/internal/jaas"
)

const (
	jaasEntry   = "KafkaConnect"
	loginModule = javaAuthPackage + "PropertyFileLoginModule"
)

// passwordFileIn finds the password file in a JAAS file's KafkaConnect entry.
func passwordFileIn(text string) (string, error) {
	modules, err := jaas.ParseEntry(text, jaasEntry)
	switch {
	case errors.Is(err, jaas.ErrNoEntry):
		return "", errors.New("no complete entry is named " + jaasEntry + ": add " + jaasEntry + " { " + loginModule + ` required file="..."; };`)
	case err != nil:
		return "", fmt.Errorf("the %s entry is not valid JAAS: %w", jaasEntry, err)
	case modules[0].Class != loginModule:
		return "", fmt.Errorf("the login module %.200q cannot run here: use %s", modules[0].Class, loginModule)
	case len(modules) > 1:
		return "", errors.New("the " + jaasEntry + " entry has several login modules: keep only " + loginModule)
	case modules[0].Options["file"] == "":
		return "", errors.New("the " + jaasEntry + ` entry names no password file: add file="/path/to/passwords"`)
	}
	return modules[0].Options["file"], nil
}
