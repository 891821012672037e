// Package fuzz holds the evidence that nothing acknowledged is lost: a crash
// simulation. It has only tests.
// docs/testing.md says how to run it for longer.
package fuzz
