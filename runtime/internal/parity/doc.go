// Package parity holds only tests. They send the same settings and records
// through Penstock's converters and transforms and through Apache Kafka's.
//
// With the build tag integration, Java answers live. Without it, the answers
// come from testdata/vectors.jsonl, which this command rewrites:
//
//	go test -tags integration ./runtime/internal/parity -run WhatJavaGives -update
package parity
