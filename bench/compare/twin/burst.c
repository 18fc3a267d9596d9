// This repeats burst.go, call for call; change them together.
#include "twin.h"

static long step(struct burst b, char *messages) {
	long stamp = now();
	for (int i = 0; i < b.messages; i++) {
		if (rank == 0)
			MPI_Send(messages + i * b.size, b.size, MPI_BYTE, 1, 0, WORLD);
		else
			MPI_Recv(messages + i * b.size, b.size, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
	}
	if (rank == 1)
		stamp = now();
	compute(b.compute);
	MPI_Barrier(WORLD);
	return stamp;
}

// run_burst writes one stamp for each step, the untimed ones included.
struct outcome run_burst(struct burst b, long *stamps) {
	int steps = b.warmup + b.steps, bytes = steps * b.messages * b.size;
	char *data = zeroed(bytes, 1);
	if (rank == 0)
		fill(data, bytes, WORD_STEP, 0);
	MPI_Barrier(WORLD);
	long begin = 0;
	for (int i = 0; i < steps; i++) {
		if (i == b.warmup)
			begin = now();
		stamps[i] = step(b, data + i * b.messages * b.size);
	}
	struct outcome o = {.run = now() - begin, .payload = rank == 1 ? bytes : 0};
	require_bytes(data, bytes, WORD_STEP);
	free(data);
	return o;
}
