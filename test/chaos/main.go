// Command chaos puts Penstock's guarantees to the test on real Kafka brokers,
// and exits with an error if one does not hold. docs/evidence.md gives the
// method.
//
//	chaos faults   inject seeded faults and check every record and translated offset
//	chaos outage   take Kafka down under full input
//	chaos soak     churn connectors and look for leaks
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"
)

func main() {
	log.SetFlags(log.Ltime | log.LUTC)
	log.SetOutput(os.Stdout)
	commands := map[string]func(*flag.FlagSet) func() error{"faults": faultsCommand, "outage": outageCommand, "soak": soakCommand}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		log.Fatal("usage: chaos faults|outage|soak [flags]")
	}
	flags := flag.NewFlagSet(os.Args[1], flag.ExitOnError)
	run := commands[os.Args[1]](flags)
	_ = flags.Parse(os.Args[2:]) // it exits on an error
	if err := run(); err != nil {
		log.Fatalf("FAIL: %v", err)
	}
	log.Print("PASS")
}

func faultsCommand(flags *flag.FlagSet) func() error {
	seed := flags.Uint64("seed", 1, "chooses the faults, their order, targets and lengths")
	faults := flags.Int("faults", 100, "faults in each mode")
	records := flags.Int64("records", 1_250_000, "fewest records for each connector in each mode")
	rate := flags.Int("rate", 3200, "records a second for each connector")
	onlyMode := flags.String("mode", "", "run only at-least-once or exactly-once")
	only := flags.String("only", "", "inject only these kinds of fault, separated by commas")
	worker := flags.String("worker", "", "a main package to run in place of penstock, such as "+hastyWorker+" or "+offByOneWorker)
	return func() error {
		kinds, err := kindsNamed(strings.FieldsFunc(*only, func(r rune) bool { return r == ',' })...)
		if err != nil {
			return err
		}
		modes := []mode{atLeastOnce, exactlyOnce}
		if *onlyMode != "" {
			if !slices.Contains(modes, mode(*onlyMode)) {
				return fmt.Errorf("-mode is %q: use one of %v", *onlyMode, modes)
			}
			modes = []mode{mode(*onlyMode)}
		}
		kafka, err := startBrokers()
		if err != nil {
			return err
		}
		defer kafka.Stop()
		var failures []error
		for _, m := range modes {
			log.Printf("%s, seed %d", m, *seed)
			result, err := round{
				mode: m, worker: *worker, rate: *rate, records: *records, steps: schedule(*seed, m, kinds, *faults),
			}.run(kafka)
			result.print(os.Stdout)
			failures = append(failures, err, result.broken(), result.unexplained(), result.lag.err, result.forwarding.tooLittle(), result.tooFewFaults())
		}
		return errors.Join(failures...)
	}
}

func outageCommand(flags *flag.FlagSet) func() error {
	duration := flags.Duration("duration", 10*time.Minute, "how long Kafka is down; at least a minute")
	rate := flags.Int("rate", 2500, "records a second for each connector")
	return func() error { return outage(*duration, *rate) }
}

func soakCommand(flags *flag.FlagSet) func() error {
	duration := flags.Duration("duration", 30*time.Minute, "how long connectors are churned")
	rate := flags.Int("rate", 2000, "records a second for each connector")
	return func() error { return soak(*duration, *rate) }
}
