// Package api holds the tests that compare today's Go names, flags, config keys,
// routes and metrics with those of each released commit.
package api
