// Package cpu has the few instructions that the hot path needs and Go cannot express.
// Architectures other than amd64 get plain Go.
//
// It is a part of the engine; programs import package engine instead.
package cpu

// CacheLine is the size of one, in bytes.
const CacheLine = 64

// minVectorCopy is the length below which Copy is no more than a call to copy.
const minVectorCopy = 256
