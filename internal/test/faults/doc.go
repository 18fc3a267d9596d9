// Package faults holds the tests that put real processes through real faults:
// signals, seccomp filters, CPU quotas and broken networks. It has no code of its own.
//
// Each rank is a process that carries out the test's orders through package engine
// (rank_test.go), so a test reads as one script for the whole job (job_test.go).
// Hosts are namespaces on a switch (host_test.go). Making them takes root and
// iproute2; for other users, the tests that need hosts skip.
//
// The flags are:
//
//	-all    every combination, where the default takes a few that are dear
//	-short  fewer still, as under the race detector
//	-slack  how late a loaded machine may make what has a time limit
//
// It is a part of tryst's own tests, not API.
package faults
