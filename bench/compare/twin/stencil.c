// This repeats examples/stencil/heat, call for call; change them together.
#include "twin.h"

enum { NORTH, SOUTH, WEST, EAST, SIDES };
enum { SHOWERS_PER_STEP = 4 };

struct block {
	int size, top, left, rows, cols, neighbours[SIDES];
	double *cells, *next, *out[SIDES], *in[SIDES];
	struct outcome outcome;
};

static long at(const struct block *b, int i, int j) { return (long)i * (b->cols + 2) + j; }

static int below(uint64_t *random, int n) {
	*random = *random * 6364136223846793005u + 1442695040888963407u;
	return (*random >> 32) * n >> 32;
}

static double energy(uint64_t random, int particles) {
	long total = 0;
	for (int i = 0; i < particles; i++)
		total += below(&random, 1024);
	return (double)total / (1 << 20);
}

static struct block new_block(int size) {
	int across = 1;
	for (int n = 2; n * n <= ranks; n++)
		if (ranks % n == 0)
			across = n;
	int down = ranks / across, y = rank / across, x = rank % across;
	struct block b = {.size = size, .top = y * size / down, .left = x * size / across, .neighbours = {
		y > 0 ? rank - across : MPI_PROC_NULL, y < down - 1 ? rank + across : MPI_PROC_NULL,
		x > 0 ? rank - 1 : MPI_PROC_NULL, x < across - 1 ? rank + 1 : MPI_PROC_NULL,
	}};
	b.rows = (y + 1) * size / down - b.top;
	b.cols = (x + 1) * size / across - b.left;
	for (int side = WEST; side <= EAST; side++) {
		b.out[side] = zeroed(b.rows, sizeof(double));
		b.in[side] = zeroed(b.rows, sizeof(double));
	}
	b.cells = zeroed(at(&b, b.rows + 2, 0), sizeof(double));
	b.next = zeroed(at(&b, b.rows + 2, 0), sizeof(double));
	for (int i = 0; i < b.rows; i++)
		for (int j = 0; j < b.cols; j++)
			b.cells[at(&b, i + 1, j + 1)] = (7 * (b.top + i) + 13 * (b.left + j)) % 32;
	return b;
}

static void spread(const struct block *b, int top, int bottom, int left, int right) {
	for (int i = top; i <= bottom; i++) {
		const double *above = b->cells + at(b, i - 1, 0), *here = b->cells + at(b, i, 0), *under = b->cells + at(b, i + 1, 0);
		double *restrict next = b->next + at(b, i, 0);
		for (int j = left; j <= right; j++)
			next[j] = 0.2 * (above[j] + under[j] + here[j - 1] + here[j + 1] + here[j]);
	}
}

static void step(struct block *b, int number) {
	b->out[NORTH] = b->cells + at(b, 1, 1);
	b->in[NORTH] = b->cells + at(b, 0, 1);
	b->out[SOUTH] = b->cells + at(b, b->rows, 1);
	b->in[SOUTH] = b->cells + at(b, b->rows + 1, 1);
	for (int i = 0; i < b->rows; i++) {
		b->out[WEST][i] = b->cells[at(b, i + 1, 1)];
		b->out[EAST][i] = b->cells[at(b, i + 1, b->cols)];
	}

	const int lengths[SIDES] = {b->cols, b->cols, b->rows, b->rows};
	MPI_Request requests[2 * SIDES];
	long begin = now();
	for (int side = 0; side < SIDES; side++)
		MPI_Irecv(b->in[side], lengths[side], MPI_DOUBLE, b->neighbours[side], side ^ 1, WORLD, &requests[side]);
	for (int side = 0; side < SIDES; side++)
		MPI_Isend(b->out[side], lengths[side], MPI_DOUBLE, b->neighbours[side], side, WORLD, &requests[SIDES + side]);
	b->outcome.in_calls += now() - begin;

	spread(b, 2, b->rows - 1, 2, b->cols - 1);
	struct { long cell; double energy; } deposits[SHOWERS_PER_STEP];
	int hits = 0;
	for (int n = 0; n < SHOWERS_PER_STEP; n++) {
		uint64_t random = (number * SHOWERS_PER_STEP + n + 1) * WORD_STEP;
		random ^= random >> 32;
		int i = below(&random, b->size) - b->top;
		int j = below(&random, b->size) - b->left;
		int particles = below(&random, b->size * b->size / 2 + 1);
		if (i >= 0 && i < b->rows && j >= 0 && j < b->cols) {
			deposits[hits].cell = at(b, i + 1, j + 1);
			deposits[hits++].energy = energy(random, particles);
		}
	}

	begin = now();
	MPI_Waitall(2 * SIDES, requests, MPI_STATUSES_IGNORE);
	b->outcome.in_calls += now() - begin;

	for (int i = 0; i < b->rows; i++) {
		b->cells[at(b, i + 1, 0)] = b->in[WEST][i];
		b->cells[at(b, i + 1, b->cols + 1)] = b->in[EAST][i];
	}
	spread(b, 1, 1, 1, b->cols);
	spread(b, b->rows, b->rows, 1, b->cols);
	spread(b, 1, b->rows, 1, 1);
	spread(b, 1, b->rows, b->cols, b->cols);
	for (int n = 0; n < hits; n++)
		b->next[deposits[n].cell] += deposits[n].energy;
	double *old = b->cells;
	b->cells = b->next;
	b->next = old;
	for (int side = 0; side < SIDES; side++)
		if (b->neighbours[side] != MPI_PROC_NULL)
			b->outcome.payload += lengths[side] * sizeof(double);
}

struct outcome stencil(int size, int steps) {
	struct block b = new_block(size);
	MPI_Barrier(WORLD);
	long begin = now();
	for (int number = 0; number < steps; number++)
		step(&b, number);
	double sum = 0;
	for (int i = 1; i <= b.rows; i++)
		for (int j = 1; j <= b.cols; j++)
			sum += b.cells[at(&b, i, j)] * b.cells[at(&b, i, j)];
	conclude(&b.outcome, sum / size / size, begin);

	free(b.cells);
	free(b.next);
	for (int side = WEST; side <= EAST; side++) {
		free(b.out[side]);
		free(b.in[side]);
	}
	return b.outcome;
}
