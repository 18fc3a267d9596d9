// What the files of the twin share. All times are in nanoseconds.
#define _GNU_SOURCE
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

enum { CACHE_LINE = 64, MIN_BLOCK = 64 << 10, GO_PAGE = 8 << 10 };
static const uint64_t WORD_STEP = 0x9e3779b97f4a7c15;

enum kind { PING_PONG, STREAM, RING, ARRIVAL, ALLREDUCE, BCAST, ALLTOALL, BARRIER, KINDS };

struct side { long before, during; };
struct buffers { void *allocation; char **messages; int distinct; };

struct lane {
	// From the request.
	enum kind kind;
	int size, window, batch, alloc, fresh;
	long time, warmup_messages, min_batches, max_batches;
	struct side sender, receiver;

	bool leader;
	int to, from, messages_per_batch;
	struct buffers out, in;
	uint64_t serial;
	MPI_Request *requests;
	double *samples;
};

// An outcome is one rank's account of a program's run.
struct outcome { long in_calls, run, payload; double result; };

struct burst { int messages, size, warmup, steps; long compute; };

struct kernel { int shape, size, cold, order, figure, batch; long work[2], time; };
struct samples { double *values; long count, payload; };

extern int rank, ranks;

// twin.c
void require(bool ok, const char *problem);
void *zeroed(size_t count, size_t size);
long now(void);
void compute(long duration);
uint64_t mix(uint64_t seed, int part);
void fill(char *message, int size, uint64_t word, uint64_t flip);
void require_bytes(const char *message, int size, uint64_t word);
void conclude(struct outcome *o, double share, long begin);

// burst.c
struct outcome run_burst(struct burst b, long *stamps);

// collective.c
void join_collective(struct lane *l);
long time_collective(const struct lane *l);
void verify_collective(struct lane *l);

// steps.c
struct samples run_kernel(struct kernel k);

// stencil.c and sweep.c
struct outcome stencil(int size, int steps);
struct outcome sweep(int rows, int cols);
