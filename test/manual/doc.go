// Package manual holds the tests that keep the Markdown pages true: their links
// lead somewhere, and their shell blocks run.
package manual
