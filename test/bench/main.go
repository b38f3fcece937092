// Command bench measures Penstock beside the Java products, on one real broker
// and the same data. docs/performance.md gives its method and figures. It needs
// Linux, a JDK and Maven, and exits 1 unless every row that it runs holds.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/penstock-connect/penstock/test/bench/report"
)

type options struct {
	rows, sides, out string
	against, profile string
	set              settings
	runs, tasks      int
	size             float64
	warmUp, budget   time.Duration
	patience, turns  time.Duration
	add              bool
}

func main() {
	log.SetFlags(log.Ltime)
	o := options{set: settings{}}
	flag.StringVar(&o.rows, "rows", "", "rows to run, by name or by the start of their names; all if empty: "+rowNames())
	flag.StringVar(&o.sides, "sides", "", "sides to run, by the start of their names, as in 'penstock,java t'; all if empty")
	flag.StringVar(&o.against, "against", "", "measure beside this commit's build in place of Java, and fail a figure that is over 10% worse")
	flag.StringVar(&o.profile, "profile", "", "run one row for Penstock alone, and write its CPU profile to this file")
	flag.Func("set", "`key=value` to add to Penstock's connectors, for an experiment; may be repeated", func(pair string) error {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return errors.New("want key=value")
		}
		o.set[key] = value
		return nil
	})
	flag.IntVar(&o.runs, "runs", 3, "measured runs of each side")
	flag.DurationVar(&o.turns, "turns", 20*time.Second, "with -against, a row's sides go on taking turns for this long after -runs")
	flag.IntVar(&o.tasks, "tasks", 2, "tasks of each copying connector")
	flag.Float64Var(&o.size, "size", 1, "multiplies the numbers of records, partitions and connectors")
	flag.DurationVar(&o.warmUp, "warm-up", 15*time.Second, "how long a new JVM works before it is measured")
	flag.DurationVar(&o.budget, "budget", 45*time.Minute, "what is not done by then is reported as failed")
	flag.DurationVar(&o.patience, "patience", 90*time.Second, "bounds any one wait, so that a stuck row leaves time for the others")
	flag.StringVar(&o.out, "out", "", "the results, saved after each row (default bin/bench.json, bin/bench-against.json or bin/bench-profile.json)")
	flag.BoolVar(&o.add, "add", false, "keep the other rows that -out holds")
	page := flag.String("publish", "", "measure nothing, and put the results of -out in this page")
	address := flag.String("serve", "", "run as the child process that does the jobs with no worker")
	flag.Parse()
	switch {
	case o.against != "":
		o.out = cmp.Or(o.out, "bin/bench-against.json")
	case o.profile != "":
		o.turns, o.out = 0, cmp.Or(o.out, "bin/bench-profile.json")
	default:
		o.turns, o.out = 0, cmp.Or(o.out, "bin/bench.json")
	}

	var err error
	switch {
	case *address != "":
		err = serveJobs(*address)
	case *page != "":
		err = publish(o.out, *page)
	default:
		err = measure(o)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func publish(path, page string) error {
	results, err := report.Load(path)
	if err != nil {
		return err
	}
	return results.Publish(page)
}

// selects reports whether a list of prefixes, where empty means all, has one of name's.
func selects(list, name string) bool {
	return slices.ContainsFunc(strings.Split(strings.ToLower(list), ","), func(prefix string) bool {
		return strings.HasPrefix(strings.ToLower(name), prefix)
	})
}

func measure(o options) (err error) {
	chosen := slices.DeleteFunc(chooseRows(o.rows), func(r row) bool { return r.unreleased && o.against != "" })
	if len(chosen) == 0 || o.runs < 1 || o.tasks < 1 || o.size <= 0 {
		return fmt.Errorf("-runs, -tasks and -size must be positive, and -rows must name some of: %s", rowNames())
	}
	if o.profile != "" {
		if err := o.askForProfile(chosen); err != nil {
			return err
		}
	}
	var results report.Results
	if o.add {
		if results, err = report.Load(o.out); err != nil {
			return err
		}
	}
	results.Machine, results.Versions = describeMachine(), versions(o)
	if o.against != "" {
		if err := buildAhead(o.against); err != nil {
			return err
		}
		for i, r := range chosen {
			chosen[i] = r.noWorse()
		}
	}
	b, err := startBench(o)
	if err != nil {
		return err
	}
	defer b.stop()
	run, short := describeRun(o), []string{}
	for _, r := range chosen {
		row := b.runRow(r)
		row.Run = run
		if row.Error != "" || o.profile == "" && !row.Holds() {
			short = append(short, row.Name)
		}
		log.Printf("%s took %.0f s %s%s", row.Name, row.Seconds, row.Error, report.Table(row))
		results.Put(row)
		if err := results.Save(o.out); err != nil {
			return err
		}
	}
	fmt.Fprintf(os.Stdout, "\n%s\nSaved in %s\n", results.Markdown(), o.out)
	if len(short) > 0 {
		return errors.New("these rows do not hold: " + strings.Join(short, ", "))
	}
	return nil
}
