// Package soak holds a test in which 8 to 24 real processes exchange messages
// through package engine while they close, exit without Close, are killed, are
// stopped and fall behind. It has no code of its own.
//
// A seed fixes a plan (plan_test.go), which every rank derives for itself. A rank
// plays its part (rank_test.go, traffic_test.go, collectives_test.go), checks each
// byte and each error at once, and records what it has done in a ledger that
// outlives it (ledger_test.go). The test's own process starts the ranks, resumes
// the stopped ones and watches for a hang (job_test.go). At the end it compares
// what was sent with what arrived (judge_test.go).
//
//	go test ./internal/test/soak -run Soak/shm -first 1000 -soak 10m -timeout 0
//
// The flags are:
//
//	-first, -seeds   the first seed, and how many to run on each transport
//	-soak            go on with further seeds for this long on each transport
//	-ranks           the most ranks that a job may have
//	-patience        how long a job may make no progress before it counts as hung
//	-verbs           the rdma transport instead of shm and tcp; needs a device
//
// It is a part of tryst's own tests, not API.
package soak
