// Package rdmacases tests whole jobs on a verbs device, in the conditions that
// trouble RDMA programs: odd address tables, little locked memory, a collector that
// frees registered pages, and child processes. It holds only tests, which need -verbs.
//
// It is a part of tryst's own tests, not API.
package rdmacases
