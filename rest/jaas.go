package rest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	jaasEntry   = "KafkaConnect"
	loginModule = javaAuthPackage + "PropertyFileLoginModule"
)

// jaasToken matches a comment, a quoted string, a mark or a word.
var jaasToken = regexp.MustCompile(`//.*|/\*(?s:.*?)\*/|"(?:[^"\\]|\\.)*"|[{};=]|[^\s{};="]+`)

// passwordFileIn finds the password file in a JAAS file's KafkaConnect entry.
func passwordFileIn(jaas string) (string, error) {
	module, err := jaasEntryBody(jaas)
	if err != nil {
		return "", err
	}
	if module[0] != loginModule {
		return "", fmt.Errorf("the login module %.200q cannot run here: use %s", module[0], loginModule)
	}
	if end := slices.Index(module, ";"); end >= 0 && end < len(module)-1 {
		return "", errors.New("the " + jaasEntry + " entry has several login modules: keep only " + loginModule)
	}
	for at := 1; at+2 < len(module); at++ {
		if module[at] == "file" && module[at+1] == "=" {
			if path := strings.ReplaceAll(strings.Trim(module[at+2], `";`), `\\`, `\`); path != "" {
				return path, nil
			}
		}
	}
	return "", errors.New("the " + jaasEntry + ` entry names no password file: add file="/path/to/passwords"`)
}

func jaasEntryBody(jaas string) ([]string, error) {
	tokens := slices.DeleteFunc(jaasToken.FindAllString(jaas, -1), func(token string) bool {
		return strings.HasPrefix(token, "//") || strings.HasPrefix(token, "/*")
	})
	for at := 0; at+1 < len(tokens); at++ {
		if strings.Trim(tokens[at], `"`) == jaasEntry && tokens[at+1] == "{" {
			if length := slices.Index(tokens[at+2:], "}"); length > 0 {
				return tokens[at+2:][:length], nil
			}
		}
	}
	return nil, errors.New("no complete entry is named " + jaasEntry + ": add " + jaasEntry + " { " + loginModule + ` required file="..."; };`)
}
