// The twin of package bench for MPI libraries. It repeats measure.go, lane.go,
// pattern.go and buffers.go, under the same names; change them together.
//
// Usage: twin SOCKET. Every rank connects to that Unix socket and says who it
// is. It then reads one case per line, and answers each with a line of JSON.
// Between cases all ranks sleep in read, and leave the CPUs to other jobs.
// With "start" for SOCKET, the ranks only pass a barrier.
#include "twin.h"

#include <dirent.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { SIGNAL_TAG = 0, PAYLOAD_TAG = 1024 };

static const char *const kind_names[KINDS] = {"ping-pong", "stream", "ring", "arrival", "allreduce", "bcast", "alltoall", "barrier"};

int rank, ranks;

static bool collective(const struct lane *l) { return l->kind >= ALLREDUCE; }

// MPI calls need no checks: an error in one ends the job.
void require(bool ok, const char *problem) {
	if (!ok) {
		fprintf(stderr, "twin: rank %d: %s\n", rank, problem);
		MPI_Abort(WORLD, 1);
	}
}

void *zeroed(size_t count, size_t size) {
	void *memory = malloc(count * size);
	require(memory, "out of memory");
	explicit_bzero(memory, count * size); // calloc would leave page faults for later
	return memory;
}

long now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000L + t.tv_nsec;
}

void compute(long duration) {
	if (duration > 0)
		for (long end = now() + duration; now() < end;) {}
}

// Buffers

uint64_t mix(uint64_t seed, int part) {
	seed = (seed + part + 1) * WORD_STEP;
	return seed ^ seed >> 32;
}

static uint64_t seed(const struct lane *l, int sender, int index) { return mix(mix(mix(l->serial, sender), SIGNAL_TAG), index); }

void fill(char *message, int size, uint64_t word, uint64_t flip) {
	for (; size >= 8; message += 8, size -= 8, word += WORD_STEP)
		memcpy(message, &(uint64_t){word ^ flip}, 8);
	memcpy(message, &(uint64_t){word ^ flip}, size);
}

static void write_out(struct lane *l) {
	for (int i = 0; i < l->out.distinct; i++)
		fill(l->out.messages[i], l->size, seed(l, rank, i), 0);
}

void require_bytes(const char *message, int size, uint64_t word) {
	char *expected = zeroed(size + 1, 1);
	fill(expected, size, word, 0);
	require(!memcmp(expected, message, size), "a message arrived with wrong bytes");
	free(expected);
}

static void check(const struct lane *l) {
	for (int i = 0; i < l->in.distinct; i++)
		require_bytes(l->in.messages[i], l->size, seed(l, l->from, i));
}

static struct buffers new_buffers(const struct lane *l) {
	int count = l->batch * l->window;
	struct buffers b = {.messages = zeroed(count, sizeof(char *)), .distinct = l->fresh ? count : 1};
	size_t stride = CEIL_DIV(l->size, CACHE_LINE) * CACHE_LINE;
	size_t bytes = MAX(b.distinct * stride, MIN_BLOCK) + GO_PAGE;
	if (l->alloc)
		MPI_Alloc_mem(bytes, MPI_INFO_NULL, &b.allocation);
	else
		b.allocation = zeroed(bytes, 1);
	char *block = (char *)b.allocation + -(uintptr_t)b.allocation % GO_PAGE;
	for (int i = 0; i < count; i++)
		b.messages[i] = block + i % b.distinct * stride;
	return b;
}

static void free_buffers(const struct lane *l, struct buffers b) {
	if (l->alloc && b.allocation)
		MPI_Free_mem(b.allocation);
	else
		free(b.allocation);
	free(b.messages);
}

static void set_up(struct lane *l) {
	l->leader = rank < ranks / 2;
	l->to = l->from = (rank + ranks / 2) % ranks;
	l->messages_per_batch = l->batch * (l->kind == PING_PONG ? 2 : l->window);
	if (l->kind == RING) {
		l->leader = rank == 0;
		l->to = (rank + 1) % ranks;
		l->from = (rank + ranks - 1) % ranks;
		l->messages_per_batch = l->batch * ranks;
	}
	bool both_ways = l->kind == PING_PONG || l->kind == RING;
	if (both_ways || l->leader)
		l->out = new_buffers(l);
	if (both_ways || !l->leader)
		l->in = new_buffers(l);
	write_out(l);
	for (int i = 0; i < l->in.distinct; i++)
		fill(l->in.messages[i], l->size, seed(l, l->from, i), ~(uint64_t)0);
	l->requests = zeroed(l->window, sizeof(MPI_Request));
}

static void tear_down(struct lane *l) {
	free_buffers(l, l->out);
	free_buffers(l, l->in);
	free(l->requests);
	free(l->samples);
}

// Batches

static void signal_partner(const struct lane *l) { MPI_Send(NULL, 0, MPI_BYTE, l->to, SIGNAL_TAG, WORLD); }
static void await_partner(const struct lane *l) { MPI_Recv(NULL, 0, MPI_BYTE, l->from, SIGNAL_TAG, WORLD, MPI_STATUS_IGNORE); }

static void meet(const struct lane *l) {
	for (int step = 0; step < 4; step++)
		l->leader == (step % 2 == 0) ? signal_partner(l) : await_partner(l);
}

static void send_message(const struct lane *l, int i) {
	MPI_Send(l->out.messages[i], l->size, MPI_BYTE, l->to, PAYLOAD_TAG, WORLD);
}

static void recv_message(const struct lane *l, int i) {
	MPI_Recv(l->in.messages[i], l->size, MPI_BYTE, l->from, PAYLOAD_TAG, WORLD, MPI_STATUS_IGNORE);
}

// start begins this rank's half of a one-way message.
static void start(const struct lane *l, int i, MPI_Request *request) {
	if (l->leader)
		MPI_Isend(l->out.messages[i], l->size, MPI_BYTE, l->to, PAYLOAD_TAG, WORLD, request);
	else
		MPI_Irecv(l->in.messages[i], l->size, MPI_BYTE, l->from, PAYLOAD_TAG, WORLD, request);
}

static void pass(const struct lane *l) {
	for (int i = 0; i < l->batch; i++) {
		if (l->leader)
			send_message(l, i);
		recv_message(l, i);
		if (!l->leader)
			send_message(l, i);
	}
}

static void stream(const struct lane *l) {
	for (int first = 0; first < l->messages_per_batch; first += l->window) {
		for (int i = 0; i < l->window; i++)
			start(l, first + i, &l->requests[i]);
		MPI_Waitall(l->window, l->requests, MPI_STATUSES_IGNORE);
		l->leader ? await_partner(l) : signal_partner(l);
	}
}

static long arrive(const struct lane *l) {
	struct side side = l->leader ? l->sender : l->receiver;
	compute(side.before);
	long begin = now();
	if (side.during == 0) {
		l->leader ? send_message(l, 0) : recv_message(l, 0);
		return now() - begin;
	}
	start(l, 0, l->requests);
	long inside = now() - begin;
	compute(side.during);
	begin = now();
	MPI_Wait(l->requests, MPI_STATUS_IGNORE);
	return inside + now() - begin;
}

static long time_batch(const struct lane *l) {
	if (collective(l))
		return time_collective(l);
	if (l->kind == ARRIVAL)
		return arrive(l);
	long begin = now();
	l->kind == STREAM ? stream(l) : pass(l);
	return now() - begin;
}

// run_round returns how long the slowest rank took.
static long run_round(struct lane *l, long batches) {
	MPI_Barrier(WORLD);
	long begin = now();
	for (long i = 0; i < batches; i++) {
		if (l->fresh) {
			l->serial++;
			write_out(l);
		}
		if (l->fresh || l->kind == ARRIVAL)
			meet(l);
		l->samples[i] = time_batch(l) / 1e3 / l->messages_per_batch;
	}
	long elapsed = now() - begin;
	MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_LONG, MPI_MAX, WORLD);
	return elapsed;
}

// warm_up returns how many batches to time.
static long warm_up(struct lane *l) {
	if (l->kind != RING && !collective(l))
		meet(l);
	long batches = CEIL_DIV(l->warmup_messages, l->messages_per_batch), goal = l->time / 3;
	long longest = 0, per_batch = 1;
	while (batches > 0) {
		long elapsed = run_round(l, batches);
		if (batches >= longest) {
			longest = batches;
			per_batch = elapsed / batches + 1;
		}
		goal -= elapsed;
		batches = MIN(MIN(goal / per_batch, 8 * batches), l->max_batches);
	}
	return MIN(MAX(l->time / per_batch, l->min_batches), l->max_batches);
}

// Proof of the path

struct traffic { long loopback, elsewhere; };

static bool is_loopback(const struct sockaddr_storage *address) {
	if (address->ss_family == AF_INET)
		return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
	const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
	return IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

// tcp_received totals the bytes that this process's TCP sockets have received.
static struct traffic tcp_received(void) {
	struct traffic total = {0};
	DIR *fds = opendir("/proc/self/fd");
	require(fds, "cannot list /proc/self/fd");
	for (struct dirent *entry; (entry = readdir(fds));) {
		int fd = atoi(entry->d_name);
		struct tcp_info info = {0};
		struct sockaddr_storage peer;
		if (entry->d_name[0] != '.' &&
		    !getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) &&
		    !getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}))
			*(is_loopback(&peer) ? &total.loopback : &total.elsewhere) += info.tcpi_bytes_received;
	}
	closedir(fds);
	return total;
}

// Requests and answers

static struct lane parse(const char *line) {
	struct lane l = {0};
	char kind[16];
	int fields = sscanf(line, "%15s %d %d %d %d %d %ld %ld %ld %ld %ld %ld %ld %ld", kind,
		&l.size, &l.window, &l.batch, &l.alloc, &l.fresh, &l.time, &l.warmup_messages, &l.min_batches, &l.max_batches,
		&l.sender.before, &l.sender.during, &l.receiver.before, &l.receiver.during);
	require(fields == 14, "malformed request");
	while (l.kind < KINDS && strcmp(kind, kind_names[l.kind]))
		l.kind++;
	require(l.kind < KINDS, "unknown kind of case");
	return l;
}

// begin_answer accounts for the path of a payload that has arrived since before.
static void begin_answer(FILE *answers, long payload, struct traffic before) {
	struct traffic after = tcp_received();
	fprintf(answers, "{\"Payload\":%ld,\"Loopback\":%ld,\"Elsewhere\":%ld,",
		payload, after.loopback - before.loopback, after.elsewhere - before.elsewhere);
}

static void measure(struct lane l, FILE *answers) {
	l.samples = zeroed(l.max_batches, sizeof(double));
	collective(&l) ? join_collective(&l) : set_up(&l);
	long batches = warm_up(&l);
	struct traffic before = tcp_received();
	run_round(&l, batches);
	// A barrier counts as a byte.
	begin_answer(answers, l.in.distinct ? batches * l.batch * l.window * MAX(l.size, 1) : 0, before);
	collective(&l) ? verify_collective(&l) : check(&l);
	if (collective(&l))
		MPI_Allreduce(MPI_IN_PLACE, l.samples, batches, MPI_DOUBLE, MPI_SUM, WORLD);

	fputs("\"Samples\":[", answers);
	for (long i = 0; i < batches; i++)
		fprintf(answers, "%s%g", i ? "," : "", l.samples[i] / (collective(&l) ? ranks : 1));
	fputs("]}\n", answers);
	tear_down(&l);
}

// conclude ends a program's run with the sum of the ranks' shares of its result.
void conclude(struct outcome *o, double share, long begin) {
	long last_call = now();
	MPI_Allreduce(&share, &o->result, 1, MPI_DOUBLE, MPI_SUM, WORLD);
	long end = now();
	o->in_calls += end - last_call;
	o->run = end - begin;
}

static void serve_burst(struct burst b, FILE *answers) {
	long *stamps = zeroed(b.warmup + b.steps, sizeof(long));
	struct traffic before = tcp_received();
	struct outcome o = run_burst(b, stamps);
	begin_answer(answers, o.payload, before);
	fprintf(answers, "\"Outcome\":{\"Run\":%ld},\"Stamps\":[", o.run);
	for (int i = 0; i < b.steps; i++)
		fprintf(answers, "%s%ld", i ? "," : "", stamps[b.warmup + i]);
	fputs("]}\n", answers);
	free(stamps);
}

static void serve_kernel(struct kernel k, FILE *answers) {
	struct traffic before = tcp_received();
	struct samples s = run_kernel(k);
	begin_answer(answers, s.payload, before);
	fputs("\"Samples\":[", answers);
	for (long i = 0; i < s.count; i++)
		fprintf(answers, "%s%g", i ? "," : "", s.values[i]);
	fputs("]}\n", answers);
	free(s.values);
}

static void serve(const char *line, FILE *answers) {
	struct kernel k;
	if (sscanf(line, "kernel %d %d %d %d %d %d %ld %ld %ld", &k.shape, &k.size, &k.cold, &k.order, &k.figure, &k.batch, &k.work[0], &k.work[1], &k.time) == 9) {
		serve_kernel(k, answers);
		return;
	}
	struct burst burst;
	if (sscanf(line, "burst %d %d %ld %d %d", &burst.messages, &burst.size, &burst.compute, &burst.warmup, &burst.steps) == 5) {
		serve_burst(burst, answers);
		return;
	}
	int a, b;
	bool is_stencil = sscanf(line, "stencil %d %d", &a, &b) == 2;
	if (!is_stencil && sscanf(line, "sweep %d %d", &a, &b) != 2) {
		measure(parse(line), answers);
		return;
	}
	struct traffic before = tcp_received();
	struct outcome o = is_stencil ? stencil(a, b) : sweep(a, b);
	begin_answer(answers, o.payload, before);
	fprintf(answers, "\"Outcome\":{\"InCalls\":%ld,\"Run\":%ld,\"Result\":%.17g}}\n", o.in_calls, o.run, o.result);
}

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	if (argc == 2 && !strcmp(argv[1], "start")) {
		MPI_Barrier(WORLD);
		if (rank == 0)
			printf("%d ranks passed the barrier\n", ranks);
		return MPI_Finalize();
	}

	struct sockaddr_un address = {.sun_family = AF_UNIX};
	require(argc == 2 && strlen(argv[1]) < sizeof address.sun_path, "usage: twin SOCKET");
	strcpy(address.sun_path, argv[1]);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	require(!connect(fd, (struct sockaddr *)&address, sizeof address), "cannot connect to the socket");
	FILE *requests = fdopen(fd, "r"), *answers = fdopen(fd, "w");
	require(requests && answers, "out of memory");

	fprintf(answers, "{\"Rank\":%d}\n", rank);
	for (char line[256]; !fflush(answers) && fgets(line, sizeof line, requests);)
		serve(line, answers);
	MPI_Finalize();
	return 0;
}
