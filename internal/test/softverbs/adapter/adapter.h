// A libibverbs in software, between the processes of one host. ../softverbs.go describes it.
//
// What an adapter would keep is in one file that all the processes map. The process that posts a
// request carries it out, and a thread of its own retries those that had to wait. No process ever
// holds a lock that another process needs, so any of them may be stopped or killed.
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#undef ibv_query_port
#undef ibv_reg_mr

#define HIDDEN __attribute__((visibility("hidden")))
#define LINE _Alignas(64)
#define PEEK(word) atomic_load_explicit(&(word), memory_order_acquire)
#define PUBLISH(word, value) atomic_store_explicit(&(word), value, memory_order_release)

enum {
	CONTEXTS = 511, // open on the fabric at one time; the rest are limits of each
	PAIRS = 1 << 13,
	REGIONS = 1 << 13,
	QUEUES = 8,
	CQ_DEPTH = 1 << 15,
	SRQ_DEPTH = 1 << 13,
	SQ_DEPTH = 1 << 12,
	MAX_SGE = 8,
	MAX_INLINE = 512,
	MAX_SEND = (1 << 20) - 1,
	MAX_TABLE = 16, // of GIDs, and of partition keys
	MAX_LID = 1024,
	VIEWS = 16,
};

// A model is what a device plays. It has the fields of Device in ../device.go.
struct model {
	int lid, ethernet, iwarp, down, needs_gid, mtu, inline_limit, srq_depth;
	int scrambles, skips_copies, limits_locking, refuses_rings, arp_timeouts;
	int key_count, gid_count;
	uint16_t keys[MAX_TABLE];
	struct ibv_gid_entry gids[MAX_TABLE];
	char transcript[PATH_MAX];
};

// These are in the order of Counts in ../softverbs.go.
enum { SENDS, WRITES, READS, SIGNALED, INLINED, REGISTRATIONS, RELAXED, NOT_READY, COUNTS = 16 };

struct shared_region {
	_Atomic uint32_t key; // 0 while the entry is free
	uint32_t access, domain;
	uint64_t addr, length;
	_Atomic uint64_t file; // the number of the file that has its pages, or 0
};

struct shared_pair {
	LINE _Atomic uint32_t number; // 0 while the entry is free
	_Atomic int state;
	uint32_t peer, access, domain, cq, srq;
	int mtu, reads_in, key;
	// Only the other end writes these. It is the visitor while it touches this end's memory.
	LINE _Atomic pid_t visitor;
	uint32_t expected_psn;
};

// A completion is one word, so that one compare-and-swap both takes its place and fills it.
struct completion {
	uint64_t lap : 8, receive : 1, status : 5, pair : 14, index : 16, length : 20;
};

struct shared_cq {
	LINE _Atomic uint64_t tail, known_head; // both may lag
	LINE _Atomic uint64_t head;
	LINE _Atomic int armed;
	uint32_t depth, channel;
	LINE _Atomic uint64_t entries[CQ_DEPTH];
};

struct shared_receive {
	_Atomic uint64_t turn; // its position in the queue, plus 1
	struct ibv_sge buffer;
	uint64_t index;
};

struct shared_srq {
	LINE _Atomic uint64_t head;
	LINE struct shared_receive entries[SRQ_DEPTH];
};

struct shared_context {
	_Alignas(1 << 16) pid_t pid;
	int lid, gid_count;
	union ibv_gid gids[MAX_TABLE];
	struct shared_pair pairs[PAIRS];
	struct shared_region regions[REGIONS];
	struct shared_cq cqs[QUEUES];
	struct shared_srq srqs[QUEUES];
};

// ../softverbs.go reads and writes the first two fields.
struct fabric {
	_Atomic uint8_t dropped[MAX_LID];
	uint64_t counts[CONTEXTS][COUNTS];
	_Atomic uint64_t serial;
	_Atomic pid_t owners[CONTEXTS];
	struct shared_context contexts[CONTEXTS];
};

struct context {
	struct ibv_context verbs;
	struct ibv_device device;
	struct model model;
	int index;
	struct shared_context *shared;
	uint64_t *counts;

	pthread_mutex_t mutex; // It guards the rest, and comes before the lock of any queue.
	uint32_t last_pair, last_region, last_domain;
	struct pair *pairs[PAIRS], *first_pair;
	struct cq *cqs[QUEUES];
	struct srq *srqs[QUEUES];

	pthread_cond_t stall;
	pthread_t retrier;
	bool has_retrier, stalled, closing;
};

struct cq {
	struct ibv_cq verbs;
	struct shared_cq *shared;
	atomic_flag lock;
	int users;
};

struct srq {
	struct ibv_srq verbs;
	struct shared_srq *shared;
	atomic_flag lock;
	int users, free_count;
	uint64_t tail, ids[SRQ_DEPTH];
	uint16_t free[SRQ_DEPTH];
};

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge buffers[MAX_SGE];
	char bytes[MAX_INLINE];
};

// A view is this process's mapping of a region of the other end.
struct view {
	uint64_t file, length;
	char *bytes;
};

// The requests of a pair are numbered in order, and polled ≤ done ≤ posted.
struct pair {
	struct ibv_qp verbs;
	struct shared_pair *shared;
	struct pair *next;
	struct ibv_qp_attr attr;
	bool signals_all, routed;
	_Atomic int unacknowledged;

	atomic_flag lock;
	_Atomic uint32_t polled;
	uint32_t done, posted, mask;
	struct outcome {
		uint64_t id;
		uint32_t opcode, length;
	} *outcomes;
	struct request *waiting;

	// These are about the first request that waits.
	uint64_t silent_since, scramble;
	int refusals;

	struct view views[VIEWS];
	unsigned next_view;
};

HIDDEN extern struct fabric *fabric;

static inline struct context *context_of(struct ibv_context *verbs) { return (struct context *)verbs; }

static inline void lock(atomic_flag *flag) {
	while (atomic_flag_test_and_set_explicit(flag, memory_order_acquire))
		sched_yield();
}

static inline void unlock(atomic_flag *flag) { atomic_flag_clear_explicit(flag, memory_order_release); }

static inline void *refuse(int error) {
	errno = error;
	return NULL;
}

// A queue pair's number holds its context and its place there. No number is below PAIRS.
static inline unsigned context_index(uint32_t number) { return number / PAIRS - 1; }

// A notice is what the pipe of a completion channel, or of a context's events, carries.
struct notice {
	uint32_t type, number;
};

// device.c
HIDDEN char process_state(pid_t pid);
HIDDEN void path_of(char path[PATH_MAX], const char *kind, uint64_t number);
HIDDEN int open_pipe(const char *kind, uint64_t number);
HIDDEN void close_pipe(int fd, const char *kind, uint64_t number);
HIDDEN void notify(const char *kind, uint64_t number, struct notice notice);
HIDDEN void break_pair(unsigned context, struct shared_pair *p, int event); // An event of -1 is none.
HIDDEN void overflow(unsigned context);

// memory.c
HIDDEN struct shared_region *find_region(struct shared_context *c, uint32_t domain, struct ibv_sge range, uint32_t access);
HIDDEN void share_region(struct shared_region *r);
HIDDEN int copy_remote(struct pair *p, pid_t pid, struct shared_region *r, uint64_t addr, char *local, size_t length, bool writes);

// queues.c
HIDDEN void complete(unsigned context, unsigned cq, struct completion c);
HIDDEN bool take_receive(struct shared_srq *srq, struct ibv_sge *buffer, unsigned *index);
HIDDEN int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *out);
HIDDEN int req_notify_cq(struct ibv_cq *cq, int solicited);
HIDDEN int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused);

// pair.c
HIDDEN bool await_visitor(struct shared_pair *p);

// work.c
HIDDEN int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused);
HIDDEN bool run_waiting(struct pair *p);
