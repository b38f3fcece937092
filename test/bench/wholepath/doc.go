// Package wholepath benchmarks a worker from Pub/Sub to Kafka with only Go
// installed. The stand-ins run in a child process, so the CPU time and
// allocations that it reports are the worker's own:
//
//	go test -run '^$' -bench . -benchtime 500000x ./test/bench/wholepath
package wholepath
