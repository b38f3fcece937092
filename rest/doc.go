// Package rest serves a [runtime.Worker] as Kafka Connect's REST API.
//
// Declare [Settings] beside the worker's own, [Listen], make the worker with
// the server's address and client, and [Server.Run] both. A program with an
// HTTP server of its own mounts [Handler] instead.
package rest
