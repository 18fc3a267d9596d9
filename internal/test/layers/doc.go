// Package layers holds the tests that keep imports pointing one way, and that keep
// docs/architecture.md pointing at code that exists. The rules are the tables in
// rules_test.go. It has no code of its own.
//
// It is a part of tryst's own tests, not API.
package layers
