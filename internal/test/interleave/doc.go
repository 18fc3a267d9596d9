// Package interleave tests the real code of packages eager and shm under a seeded scheduler,
// which can pause, close or kill a rank at each access to shared state.
//
// The tests copy both packages and insert a scheduling point at each such access
// (rewrite_test.go). They build the command in folder ranks against the copies, with the
// go command's -overlay (build_test.go), so the library itself has no hooks. That command
// runs jobs whose ranks are the coroutines of package sched, and judges them.
package interleave
