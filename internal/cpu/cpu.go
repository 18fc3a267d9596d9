// Package cpu has the few instructions that the hot path needs and Go cannot express.
// Architectures other than amd64 get plain Go. It is a part of the engine.
package cpu
