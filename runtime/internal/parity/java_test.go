//go:build integration

package parity

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/internal/java"
	"github.com/penstock-connect/penstock/test/rig"
)

var (
	seed   = flag.Uint64("seed", 1, "seed of the random cases")
	rounds = flag.Int("rounds", 1000, "how many times thirteen random cases are made")
	update = flag.Bool("update", false, "rewrite "+vectorsFile)
)

func randomCases() []testCase {
	g := generator{rand.New(rand.NewPCG(*seed, 0))}
	var cases []testCase
	for range *rounds {
		cases = append(cases, g.chainCase(), g.chainCase(), g.chainCase(), g.chainCase(),
			g.converterCase(), g.scalarCase(), g.literalCase(), g.patternCase(), g.dateCase())
	}
	for range *rounds {
		cases = append(cases, g.sinkChainCase(), g.asSink(g.converterCase()), g.givenSchemaCase(), g.headerCase())
	}
	return cases
}

func encodeCases(cases []testCase) []byte {
	var text []byte
	for _, c := range cases {
		text = append(text, encodeLine(c)...)
	}
	return text
}

// askJava fills in Java's outcome of each case.
func askJava(t *testing.T, cases []testCase) {
	jars, err := rig.KafkaClassPath()
	rig.Check(t, err)
	driver, err := rig.CompileJava("testdata/driver", jars)
	rig.Check(t, err)
	input := filepath.Join(t.TempDir(), "cases.jsonl")
	rig.Check(t, os.WriteFile(input, encodeCases(cases), 0o600))
	output, err := rig.RunJava(jars.With(driver), "Driver", input)
	rig.Check(t, err)
	outcomes := decodeLines[*outcome](t, output)
	if len(outcomes) != len(cases) {
		t.Fatalf("Java answered %d of %d cases", len(outcomes), len(cases))
	}
	for i := range cases {
		cases[i].Java = outcomes[i]
	}
}

func TestRandomCasesAgainstJava(t *testing.T) {
	cases := randomCases()
	askJava(t, cases)
	firstSink := slices.IndexFunc(cases, func(c testCase) bool { return c.Offset != nil })
	for _, some := range [][]testCase{cases[:firstSink], cases[firstSink:]} {
		if verdicts := compareAll(t, some); verdicts[identical] < len(some)/2 {
			t.Errorf("too few cases gave bytes to compare: %v", verdicts)
		}
	}
	worked := map[string]bool{}
	for _, c := range cases {
		for _, text := range c.Config {
			worked[text] = worked[text] || c.Java.Failed == ""
		}
	}
	for _, class := range builtIn.Classes() {
		name := java.SimpleName(class)
		if isKafkas(class) && !worked[name] {
			t.Errorf("no case with %s succeeded", name)
		}
	}
}

func TestVectorsAreWhatJavaGives(t *testing.T) {
	if *update {
		cases := randomCases()
		askJava(t, cases)
		rig.Check(t, os.WriteFile(vectorsFile, encodeCases(selectVectors(t, cases)), 0o600))
		return
	}
	stored, live := readVectors(t), readVectors(t)
	askJava(t, live)
	for i, c := range stored {
		if encodeLine(c.Java) != encodeLine(live[i].Java) {
			t.Errorf("%sJava now gives %s", encodeLine(c), encodeLine(live[i].Java))
		}
	}
}

// selectVectors keeps a few short cases for each class, kind of data and result.
func selectVectors(t *testing.T, cases []testCase) []testCase {
	var kept []testCase
	room := map[string]int{}
	for _, c := range cases {
		verdict := c.verdict(runAllWays(t, c))
		class, _, _ := strings.Cut(c.Config["transforms.a.type"], "$")
		group, most := class+verdict, map[string]int{identical: 4, bothFail: 1}[verdict]
		switch {
		case class == "":
			group += c.Config["value.converter"] + c.Config["header.converter"]
		case c.Topic == "t":
			group += c.Config["transforms.a.spec"] + c.Config["transforms.a.target.type"]
		case c.Topic == "" || c.Value.Is == nil && c.Time == nil && class == "RegexRouter":
			group, most = group+" syntax", most*8
		}
		if class == "Filter" || class == "HeaderFrom" {
			group += c.Config["predicates.a.type"] + c.Config["transforms.a.operation"]
		}
		if c.Value.Schema != nil || c.Key.Schema != nil {
			group += " with a schema"
		}
		if c.Offset != nil {
			group += fmt.Sprint(" in a sink ", c.Config["value.converter.schema.content"] != "")
		}
		if room[group] < most && len(encodeLine(c)) < 900 {
			room[group]++
			kept = append(kept, c)
		}
	}
	return kept
}
