// Package manual holds the tests of the README and the pages under docs: that their links lead
// somewhere, and that their programs print what they are said to. It has no code of its own.
//
// It is a part of tryst's own tests, not API.
package manual
