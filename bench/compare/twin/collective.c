// This repeats bench/collective.go, but for --fresh, -c and --alloc.
#include "twin.h"

static char *in(const struct lane *l, int from) { return l->in.messages[0] + (size_t)from * l->size; }
static char *out(const struct lane *l, int to) { return l->out.messages[0] + (size_t)to * l->size; }
static uint64_t seed(const struct lane *l, int from, int to) { return mix(mix(l->serial, from), to); }
static uint32_t term(uint64_t first, int i) { return first + i * WORD_STEP; }

static struct buffers new_buffer(size_t bytes) {
	struct buffers b = {zeroed(MAX(bytes, MIN_BLOCK) + GO_PAGE, 1), zeroed(1, sizeof(char *)), 1};
	b.messages[0] = (char *)b.allocation + -(uintptr_t)b.allocation % GO_PAGE;
	return b;
}

static void call(const struct lane *l) {
	if (l->kind == ALLREDUCE)
		MPI_Allreduce(MPI_IN_PLACE, in(l, 0), l->size / sizeof(uint32_t), MPI_UINT32_T, MPI_SUM, WORLD);
	else if (l->kind == BCAST)
		MPI_Bcast(in(l, 0), l->size, MPI_BYTE, 0, WORLD);
	else if (l->kind == ALLTOALL)
		MPI_Alltoall(out(l, 0), l->size, MPI_BYTE, in(l, 0), l->size, MPI_BYTE, WORLD);
	else
		MPI_Barrier(WORLD);
}

static void rewrite(struct lane *l) {
	l->serial++;
	uint64_t first = seed(l, rank, 0);
	for (int i = 0; l->kind == ALLREDUCE && i < l->size / (int)sizeof(uint32_t); i++)
		((uint32_t *)in(l, 0))[i] = term(first, i);
	if (l->kind == BCAST)
		fill(in(l, 0), l->size, seed(l, 0, 0), rank == 0 ? 0 : ~(uint64_t)0);
	for (int other = 0; l->kind == ALLTOALL && other < ranks; other++) {
		fill(out(l, other), l->size, seed(l, rank, other), 0);
		fill(in(l, other), l->size, seed(l, other, rank), ~(uint64_t)0);
	}
}

static void check(const struct lane *l) {
	uint64_t first = 0;
	for (int other = 0; other < ranks; other++)
		first += seed(l, other, 0);
	for (int i = 0; l->kind == ALLREDUCE && i < l->size / (int)sizeof(uint32_t); i++)
		require(((uint32_t *)in(l, 0))[i] == term(first, ranks * i), "a sum is wrong");
	if (l->kind == BCAST)
		require_bytes(in(l, 0), l->size, seed(l, 0, 0));
	for (int other = 0; l->kind == ALLTOALL && other < ranks; other++)
		require_bytes(in(l, other), l->size, seed(l, other, rank));
}

void verify_collective(struct lane *l) {
	rewrite(l);
	call(l);
	check(l);
}

void join_collective(struct lane *l) {
	l->messages_per_batch = 1;
	l->in = new_buffer((size_t)l->size * (l->kind == ALLTOALL ? ranks : 1));
	if (l->kind == ALLTOALL)
		l->out = new_buffer((size_t)l->size * ranks);
	verify_collective(l);
}

long time_collective(const struct lane *l) {
	if (l->kind != BARRIER)
		MPI_Barrier(WORLD);
	long begin = now();
	call(l);
	return now() - begin;
}
