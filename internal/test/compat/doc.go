// Package compat holds only tests: that what a release has offered is still there.
// The listings in testdata name it, and the samples there are files that it wrote.
// docs/compatibility.md says how to add to them.
//
// It is no API; programs import package engine instead.
package compat
