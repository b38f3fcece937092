package runtime_test

import (
	"fmt"
	"log"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/runtime"
	"github.com/penstock-connect/penstock/test/counter"
)

// A worker validates configs without Kafka; Run makes it host them.
func ExampleWorker_Validate() {
	settings, err := runtime.LoadSettings(map[string]string{"group.id": "shop"})
	if err != nil {
		log.Fatal(err)
	}
	worker, err := runtime.New(settings, runtime.Options{Plugins: []connect.Plugin{counter.Plugin()}})
	if err != nil {
		log.Fatal(err)
	}
	verdict, err := worker.Validate("CounterSource", map[string]string{
		"name": "numbers", "connector.class": "CounterSourceConnector", "topic": "numbers", "tasks.max": "none",
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, setting := range verdict.Configs {
		for _, problem := range setting.Value.Errors {
			fmt.Println(problem)
		}
	}
	// Output: Invalid value "none" for configuration tasks.max: use a whole number, with no unit or separator
}

// A binary can write its own reference of settings from the declarations.
func ExampleSettings_Definitions() {
	settings, err := runtime.LoadSettings(nil)
	if err != nil {
		log.Fatal(err)
	}
	first := settings.Definitions()[0]
	fmt.Println(first.Name, first.Type, first.DefaultValue)
	// Output: bootstrap.servers LIST localhost:9092
}

func ExampleWorker_MetricDefinitions() {
	settings, err := runtime.LoadSettings(nil)
	if err != nil {
		log.Fatal(err)
	}
	worker, err := runtime.New(settings, runtime.Options{})
	if err != nil {
		log.Fatal(err)
	}
	first := worker.MetricDefinitions()[0]
	fmt.Println(first.Name, first.Kind, first.Labels)
	// Output: penstock_worker_info gauge [worker_id group version commit]
}
