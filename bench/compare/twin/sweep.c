// This repeats examples/sweep/light, call for call; change them together.
#include "twin.h"

enum { BLOCK_ROWS = 64, LIGHT_TAG = 0, BANDS = 32, CLOUD_ROWS = 80, CLOUD_COLS = 48 };
enum { EASTWARD = 1, WESTWARD = -1 };
static const double SUNLIGHT = 1;

struct strip {
	int rows, left, cols;
	double *absorbed;
	struct outcome outcome;
};

static int thickness(int row, int col) {
	uint64_t hash = ((row / CLOUD_ROWS << 16) + col / CLOUD_COLS + 1) * WORD_STEP;
	hash = (hash ^ hash >> 32) * WORD_STEP;
	return MAX((int)(hash >> 60) - 6, 1);
}

static double cross(int steps, double *above, double *beside) {
	double absorbed = 0;
	for (int band = 0; band < BANDS; band++) {
		double in = 0.5 * (above[band] + beside[band]), out = in, opacity = 1e-4 * (band + 1);
		for (int step = 0; step < steps; step++)
			out -= opacity * out / (1 + out);
		above[band] = beside[band] = out;
		absorbed += in - out;
	}
	return absorbed;
}

static int neighbour(int direction) {
	return rank + direction >= 0 && rank + direction < ranks ? rank + direction : MPI_PROC_NULL;
}

static void shine(struct strip *s, int direction) {
	int upstream = neighbour(-direction), downstream = neighbour(direction);
	double *above = zeroed(s->cols * BANDS, sizeof(double)), *beside = zeroed(BLOCK_ROWS * BANDS, sizeof(double));
	for (int i = 0; i < s->cols * BANDS; i++)
		above[i] = SUNLIGHT;
	for (int top = 0; top < s->rows; top += BLOCK_ROWS) {
		int rows = MIN(BLOCK_ROWS, s->rows - top);
		if (upstream == MPI_PROC_NULL)
			for (int i = 0; i < rows * BANDS; i++)
				beside[i] = SUNLIGHT;
		else
			s->outcome.payload += rows * BANDS * sizeof(double);
		long begin = now();
		MPI_Recv(beside, rows * BANDS, MPI_DOUBLE, upstream, LIGHT_TAG, WORLD, MPI_STATUS_IGNORE);
		s->outcome.in_calls += now() - begin;

		for (int i = 0; i < rows; i++)
			for (int n = 0; n < s->cols; n++) {
				int j = direction == WESTWARD ? s->cols - 1 - n : n;
				s->absorbed[(top + i) * s->cols + j] += cross(thickness(top + i, s->left + j), above + j * BANDS, beside + i * BANDS);
			}

		begin = now();
		MPI_Send(beside, rows * BANDS, MPI_DOUBLE, downstream, LIGHT_TAG, WORLD);
		s->outcome.in_calls += now() - begin;
	}
	free(above);
	free(beside);
}

struct outcome sweep(int rows, int cols) {
	struct strip s = {.rows = rows, .left = rank * cols / ranks};
	s.cols = (rank + 1) * cols / ranks - s.left;
	s.absorbed = zeroed(rows * s.cols, sizeof(double));
	MPI_Barrier(WORLD);
	long begin = now();
	shine(&s, WESTWARD);
	shine(&s, EASTWARD);
	double sum = 0;
	for (int i = 0; i < rows * s.cols; i++)
		sum += s.absorbed[i];
	conclude(&s.outcome, sum, begin);
	free(s.absorbed);
	return s.outcome;
}
