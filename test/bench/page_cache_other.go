//go:build !linux

package main

// dropFromPageCache does nothing, since memory is measured only on Linux.
func dropFromPageCache(string) error { return nil }
