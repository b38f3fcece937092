package main

import (
	"strings"
	"testing"
)

func TestDoctorBesideARunningWorker(t *testing.T) {
	t.Parallel()
	env, _ := standIns(t)
	worker := start(t, env, "run", writeFile(t, "c.properties", ordersFile))
	api := worker.await(`listener=(\S+)`)[1]
	worker.await("Applied a connector file")
	output := start(t, []string{env[0], "CONNECT_LISTENERS=" + api}, "doctor", writeFile(t, "w.properties", "plugin.path=/x")).exits(0,
		"warn  settings: plugin.path cannot be read", "ok    address: other workers are sent to "+api, "ok    connector orders: can run", "0 failed")
	t.Log("\n" + output)
	worker.terminate()
}

func TestDoctorFailures(t *testing.T) {
	t.Parallel()
	env, _ := standIns(t)
	for file, want := range map[string]string{
		"session.timeout.ms=10s":              `FAIL  settings: Invalid value "10s"`,
		"rest.advertised.host.name=192.0.2.1": "listens on loopback only",
		"rest.basic.auth.file=absent":         "FAIL  address: ",
		"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config=broken hunter2": "FAIL  settings: ",
	} {
		if output := start(t, env, "doctor", writeFile(t, "w.properties", file)).exits(exitFailure, want); strings.Contains(output, "hunter2") {
			t.Errorf("a secret shows:\n%s", output)
		}
	}
	start(t, env, "doctor", "absent.properties").exits(exitFailure, "FAIL  settings: ", "absent.properties")
	start(t, env, "doctor", "--timeout=0").exits(exitUsage, "--timeout")
	silent := "CONNECT_BOOTSTRAP_SERVERS=127.0.0.1:" + takenPort(t)
	start(t, []string{silent, env[1]}, "doctor", "--timeout=200ms").exits(exitFailure, "FAIL  brokers: ", "1 failed")
}
