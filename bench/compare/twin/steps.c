// This repeats steps.go, call for call; change them together.
#include "twin.h"

enum shape { EXCHANGE, HALO, REDUCTION, TRANSPOSITION, TRAINING, WILDCARDS, ROOMY, LONG_PENDING, PROBED, TESTED, WAITED_ALL, UNREAD };
enum order { FIXED, ALTERNATING, RANDOM };
enum figure { ADDED, IN_CALLS, WHOLE, ONE_HOP };
enum { LINE_WORDS = 8, ROOMY_WORDS = 1 << 17, COLD_WORDS = 4 << 20, LAYERS = 8, WARMUP_BATCHES = 2, TIMED_BATCHES = 3 };
enum { PENDING_TAG = 1, TAG = 2048, LONGEST_TURN = 2000 };

struct stepper {
	struct kernel k;
	int peer, words, total;
	double *out, *in;
	long serial, draws, worked, in_calls;
	bool arrived_wrong_data;
};

static double value(const struct stepper *s, int of) { return s->serial * ranks + of; }
static double *part(const struct stepper *s, double *buffer, long i) { return buffer + i % (s->total / s->words) * s->words; }

static void write_words(double *words, int n, double value) {
	for (int i = 0; i < n; i += LINE_WORDS)
		words[i] = value;
}

static void read_words(struct stepper *s, const double *words, int n, double want) {
	for (int i = 0; i < n; i += LINE_WORDS)
		if (words[i] != want)
			s->arrived_wrong_data = true;
}

static double *new_words(int n) {
	void *words;
	require(!posix_memalign(&words, GO_PAGE, MAX(n * sizeof(double), MIN_BLOCK)), "out of memory");
	explicit_bzero(words, n * sizeof(double));
	write_words(words, n, -1);
	return words;
}

static void enter(struct stepper *s) { s->in_calls -= s->k.figure == IN_CALLS ? now() : 0; }
static void leave(struct stepper *s) { s->in_calls += s->k.figure == IN_CALLS ? now() : 0; }

static long share(const struct stepper *s) {
	const long *work = s->k.work;
	if (s->k.order != RANDOM)
		return work[(rank + (s->k.order == ALTERNATING ? s->serial : 0)) % 2];
	uint64_t draw = mix(2 * s->draws, rank) * WORD_STEP;
	return work[0] + (work[1] - work[0]) * (long)(draw >> 54) / 1024;
}

static void work(struct stepper *s) {
	long left = share(s);
	if (left == 0)
		return;
	s->worked += left;
	for (long last = now(), t; left > 0; last = t) {
		t = now();
		left -= MIN(t - last, LONGEST_TURN);
	}
}

static void reduce(struct stepper *s, double *terms, int n, double mine, double sum) {
	write_words(terms, n, mine);
	enter(s);
	MPI_Allreduce(MPI_IN_PLACE, terms, n, MPI_DOUBLE, MPI_SUM, WORLD);
	leave(s);
	read_words(s, terms, n, sum);
}

static void step(struct stepper *s) {
	double mine = value(s, rank), sum = ranks * (value(s, 0) + value(s, ranks - 1)) / 2, dot;
	MPI_Request requests[LAYERS];
	switch (s->k.shape) {
	case EXCHANGE:
	case HALO: {
		double *out = part(s, s->out, s->serial), *in = part(s, s->in, s->serial);
		write_words(out, s->words, mine);
		enter(s);
		MPI_Irecv(in, s->words, MPI_DOUBLE, s->peer, TAG, WORLD, &requests[0]);
		MPI_Isend(out, s->words, MPI_DOUBLE, s->peer, TAG, WORLD, &requests[1]);
		leave(s);
		work(s);
		enter(s);
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
		leave(s);
		read_words(s, in, s->words, value(s, s->peer));
		for (int i = 0; s->k.shape == HALO && i < 2; i++)
			reduce(s, &dot, 1, mine, sum);
		break;
	}
	case REDUCTION:
		work(s);
		reduce(s, s->in, s->words, mine, sum);
		break;
	case TRANSPOSITION:
		work(s);
		for (int r = 0; r < ranks; r++)
			write_words(part(s, s->out, r), s->words, mine);
		enter(s);
		MPI_Alltoall(s->out, s->words, MPI_DOUBLE, s->in, s->words, MPI_DOUBLE, WORLD);
		leave(s);
		for (int r = 0; r < ranks; r++)
			read_words(s, part(s, s->in, r), s->words, value(s, r));
		break;
	case TRAINING:
		for (int layer = 0; layer < LAYERS / 2; layer++)
			work(s);
		for (int layer = 0; layer < LAYERS; layer++) {
			work(s);
			write_words(part(s, s->in, layer), s->words, mine);
			enter(s);
			MPI_Iallreduce(MPI_IN_PLACE, part(s, s->in, layer), s->words, MPI_DOUBLE, MPI_SUM, WORLD, &requests[layer]);
			leave(s);
		}
		enter(s);
		MPI_Waitall(LAYERS, requests, MPI_STATUSES_IGNORE);
		leave(s);
		read_words(s, s->in, s->total, sum);
	}
}

static void receive(const struct stepper *s) {
	bool any = s->k.shape == WILDCARDS;
	MPI_Status status;
	if (s->k.shape == TESTED) {
		MPI_Request request;
		MPI_Irecv(s->in, s->total, MPI_DOUBLE, s->peer, TAG, WORLD, &request);
		for (int done = 0; !done;)
			MPI_Test(&request, &done, &status);
		return;
	}
	if (s->k.shape == PROBED)
		MPI_Probe(s->peer, TAG, WORLD, &status);
	MPI_Recv(s->in, s->total, MPI_DOUBLE, any ? MPI_ANY_SOURCE : s->peer, any ? MPI_ANY_TAG : TAG, WORLD, &status);
}

static void round_trips(struct stepper *s) {
	for (int i = -rank; i < s->k.batch; i++) {
		bool sends = i >= 0, receives = i + rank < s->k.batch;
		s->out[0] = s->serial + i;
		if (s->k.shape == WAITED_ALL && sends && receives) {
			MPI_Request requests[2];
			MPI_Irecv(s->in, 1, MPI_DOUBLE, s->peer, TAG, WORLD, &requests[0]);
			MPI_Isend(s->out, 1, MPI_DOUBLE, s->peer, TAG, WORLD, &requests[1]);
			MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
		} else {
			if (sends)
				MPI_Send(s->out, s->words, MPI_DOUBLE, s->peer, TAG, WORLD);
			if (!receives)
				break;
			receive(s);
		}
		if (s->k.shape != UNREAD)
			read_words(s, s->in, 1, s->serial + i + rank);
	}
	s->serial += s->k.batch;
}

static void batch(struct stepper *s) {
	if (s->k.shape >= WILDCARDS) {
		round_trips(s);
		return;
	}
	for (int i = 0; i < s->k.batch; i++) {
		s->serial++;
		s->draws++;
		step(s);
	}
}

// sample replaces the outcome's samples.
static void sample(struct stepper *s, int batches, long time, struct samples *o) {
	s->draws = o->count = 0;
	for (long spent = 0; o->count < batches || spent < time;) {
		s->worked = s->in_calls = 0;
		MPI_Barrier(WORLD);
		long start = now();
		batch(s);
		long most[] = {now() - start, s->worked}, calls = s->in_calls;
		MPI_Allreduce(MPI_IN_PLACE, most, 2, MPI_LONG, MPI_MAX, WORLD);
		MPI_Allreduce(MPI_IN_PLACE, &calls, 1, MPI_LONG, MPI_SUM, WORLD);
		double figures[] = {[ADDED] = most[0] - most[1], [IN_CALLS] = calls / ranks, [WHOLE] = most[0], [ONE_HOP] = most[0] / 2};
		require(o->values = realloc(o->values, (o->count + 1) * sizeof(double)), "out of memory");
		o->values[o->count++] = figures[s->k.figure] / 1e3 / s->k.batch;
		spent += most[0];
	}
}

struct samples run_kernel(struct kernel k) {
	struct stepper s = {.k = k, .peer = rank ^ 1, .words = k.size / sizeof(double)};
	s.total = k.cold ? COLD_WORDS : k.shape == ROOMY ? ROOMY_WORDS :
		s.words * (k.shape == TRANSPOSITION ? ranks : k.shape == TRAINING ? LAYERS : 1);
	s.in = new_words(s.total);
	if (k.shape != REDUCTION && k.shape != TRAINING)
		s.out = new_words(s.total);
	double *room = NULL;
	MPI_Request pending;
	if (k.shape == LONG_PENDING)
		MPI_Irecv(room = new_words(ROOMY_WORDS), ROOMY_WORDS, MPI_DOUBLE, s.peer, PENDING_TAG, WORLD, &pending);

	struct samples o = {0};
	sample(&s, WARMUP_BATCHES, k.time / 3, &o);
	sample(&s, TIMED_BATCHES, k.time, &o);
	require(!s.arrived_wrong_data, "a message arrived with wrong bytes");
	o.payload = s.serial * k.size;

	if (room) {
		MPI_Send(NULL, 0, MPI_DOUBLE, s.peer, PENDING_TAG, WORLD);
		MPI_Wait(&pending, MPI_STATUS_IGNORE);
	}
	free(room);
	free(s.in);
	free(s.out);
	return o;
}
