package copier

import (
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/connectors/kafka/internal/destination"
)

func TestShortListsOfPatternsAreCompiledOnce(t *testing.T) {
	for list, shared := range map[string]bool{destination.DefaultExclude: true, strings.Repeat("a", sharedListLength+1): false} {
		first, err := ParsePatterns(list)
		if err != nil {
			t.Fatal(err)
		}
		if second, _ := ParsePatterns(list); (first[0] == second[0]) != shared {
			t.Errorf("%.20q: shared is %t, want %t", list, !shared, shared)
		}
	}
}
