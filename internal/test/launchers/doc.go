// Package launchers holds only tests: of jobs under the real sshd, Slurm, MPICH's
// mpiexec and Open MPI's mpirun. They need root and those programs, so they run only
// with the flag -launchers, as scripts/test-launchers gives it. Then nothing is skipped.
//
// Every job runs in network namespaces that the test makes, and can reach nothing else.
// It is a part of tryst's own tests, not API.
package launchers
