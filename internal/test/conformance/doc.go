// Package conformance holds the tests that judge package engine by its
// documented rules, through its public API alone. It has no code of its own.
//
// A case is a function that every rank of a job runs. It runs on each transport
// under each protocol setting, with the ranks as goroutines and as processes,
// and every job is checked for leaked goroutines and descriptors. Subtests are
// named transport/protocol/mode/case:
//
//	go test ./internal/test/conformance -run 'Rule05/shm/hybrid/processes/races'
//
// The flags are:
//
//	-short           fewer rounds and jobs, and no heavy cases
//	-heavy           the heavy cases on every protocol, not only auto
//	-seed, -rounds   vary and lengthen the randomized matching test
//	-verbs           the rdma transport instead of shm and tcp; needs a device
//	-verbs -short    the same for emulated hosts: few jobs, divided between one host and two
//	-host, -root     for TestAcrossHosts, started on two hosts at once
//	-cut             with those, for TestCutLinks: the interface that it breaks
//
// It is a part of tryst's own tests, not API.
package conformance
