// Package imports holds the test that keeps the module's imports running one way.
package imports
