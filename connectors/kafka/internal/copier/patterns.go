package copier

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/java"
)

// The number and the length of the lists that ParsePatterns remembers.
const (
	sharedLists      = 16
	sharedListLength = 512
)

var compiledLists, _ = lru.New[string, java.Patterns](sharedLists) // fails only for a size below 1

// ParsePatterns compiles a list of Java patterns. Callers must not change the result:
// a default list takes tens of kilobytes, so all connectors and tasks share it.
func ParsePatterns(list string) (java.Patterns, error) {
	if patterns, ok := compiledLists.Get(list); ok {
		return patterns, nil
	}
	patterns, err := java.CompilePatterns(connect.SplitList(list))
	if err == nil && len(list) <= sharedListLength {
		compiledLists.Add(list, patterns)
	}
	return patterns, err
}
