// Go cannot call C function pointers, so each verb has a wrapper here.
#pragma once
#include "abi.h"

struct tv_pd;

// The symbols taken from the library, as X(result, name, parameters, arguments).
// bridge.c defines tv_NAME to call ibv_NAME.
#define TV_VERBS(X) \
	X(struct tv_device **, get_device_list, (int *count), (count)) \
	X(void, free_device_list, (struct tv_device **list), (list)) \
	X(struct tv_context *, open_device, (struct tv_device *d), (d)) \
	X(int, close_device, (struct tv_context *c), (c)) \
	X(int, query_device, (struct tv_context *c, struct tv_device_attr *a), (c, a)) \
	X(int, query_port, (struct tv_context *c, uint8_t port, struct tv_port_attr *a), (c, port, a)) \
	X(int, query_pkey, (struct tv_context *c, uint8_t port, int index, uint16_t *key), (c, port, index, key)) \
	X(int, get_async_event, (struct tv_context *c, struct tv_async_event *e), (c, e)) \
	X(void, ack_async_event, (struct tv_async_event *e), (e)) \
	X(struct tv_pd *, alloc_pd, (struct tv_context *c), (c)) \
	X(int, dealloc_pd, (struct tv_pd *pd), (pd)) \
	X(struct tv_mr *, reg_mr_iova2, (struct tv_pd *pd, uintptr_t addr, size_t n, uint64_t iova, unsigned access), (pd, addr, n, iova, access)) \
	X(int, dereg_mr, (struct tv_mr *mr), (mr)) \
	X(struct tv_comp_channel *, create_comp_channel, (struct tv_context *c), (c)) \
	X(int, destroy_comp_channel, (struct tv_comp_channel *ch), (ch)) \
	X(struct tv_cq *, create_cq, (struct tv_context *c, int n, void *user, struct tv_comp_channel *ch, int vector), (c, n, user, ch, vector)) \
	X(int, destroy_cq, (struct tv_cq *cq), (cq)) \
	X(int, get_cq_event, (struct tv_comp_channel *ch, struct tv_cq **cq, void **user), (ch, cq, user)) \
	X(void, ack_cq_events, (struct tv_cq *cq, unsigned n), (cq, n)) \
	X(struct tv_srq *, create_srq, (struct tv_pd *pd, struct tv_srq_init_attr *a), (pd, a)) \
	X(int, destroy_srq, (struct tv_srq *srq), (srq)) \
	X(struct tv_qp *, create_qp, (struct tv_pd *pd, struct tv_qp_init_attr *a), (pd, a)) \
	X(int, modify_qp, (struct tv_qp *qp, struct tv_qp_attr *a, int mask), (qp, a, mask)) \
	X(int, destroy_qp, (struct tv_qp *qp), (qp)) \
	X(const char *, wc_status_str, (int status), (status)) \
	X(const char *, event_type_str, (int type), (type))

#define TV_DECLARE(result, name, parameters, arguments) result tv_##name parameters;
TV_VERBS(TV_DECLARE)

// tv_load must succeed before anything else is called. It returns NULL, or a
// reason that the caller frees.
char *tv_load(const char *library);

// tv_query_gid_table returns the number of entries, or a negated errno.
long tv_query_gid_table(struct tv_context *c, struct tv_gid_entry *entries, size_t room);

// A batch is the scratch space of the calls on the data path.
enum { TV_BATCH = 32 };
struct tv_batch {
	struct tv_send_wr sends[TV_BATCH];
	struct tv_recv_wr receives[TV_BATCH];
	struct tv_sge buffers[TV_BATCH];
	struct tv_wc completions[TV_BATCH];
};

// tv_post_sends and tv_poll take their pointers as integers. All point to C's memory,
// and cgo would check that anew on each call.

// These chain the first n requests of b to their buffers, and post them.
int tv_post_sends(uintptr_t qp, uintptr_t batch, int n);
int tv_post_receives(struct tv_srq *srq, struct tv_batch *b, int n);

// tv_post_alone needs no batch.
int tv_post_alone(struct tv_qp *qp, struct tv_send_wr wr, struct tv_sge buffer);

int tv_poll(uintptr_t cq, uintptr_t batch, int n);
int tv_notify(struct tv_cq *cq);
void tv_clear_cq_events(struct tv_comp_channel *ch);

// tv_next_event takes and acknowledges an event, and returns its type, or -1 if
// there is none. It sets number to that of the queue pair or port, for the
// events that abi.h names TV_EVENT_QP_* and TV_EVENT_PORT_*.
int tv_next_event(struct tv_context *c, uint32_t *number);
