//go:build cgo

#include "bridge.h"
#include <dlfcn.h>
#include <string.h>

#define TV_DEFINE(result, name, parameters, arguments) \
	static result(*name##_symbol) parameters; \
	result tv_##name parameters { return name##_symbol arguments; }
TV_VERBS(TV_DEFINE)

static long (*query_gid_table_symbol)(struct tv_context *, struct tv_gid_entry *, size_t, uint32_t, size_t);

char *tv_load(const char *library) {
	void *handle = dlopen(library, RTLD_NOW);
	if (!handle)
		return strdup(dlerror());
#define TV_RESOLVE(result, name, parameters, arguments) \
	if (!(name##_symbol = dlsym(handle, "ibv_" #name))) \
		return strdup(dlerror());
	TV_VERBS(TV_RESOLVE)
	if (!(query_gid_table_symbol = dlsym(handle, "_ibv_query_gid_table")))
		return strdup(dlerror());
	return NULL;
}

long tv_query_gid_table(struct tv_context *c, struct tv_gid_entry *entries, size_t room) {
	return query_gid_table_symbol(c, entries, room, 0, sizeof *entries);
}

// The data path has no symbols: the real header calls through the context too.

int tv_post_sends(uintptr_t pair, uintptr_t batch, int n) {
	struct tv_qp *qp = (struct tv_qp *)pair;
	struct tv_batch *b = (struct tv_batch *)batch;
	int (*post)(struct tv_qp *, struct tv_send_wr *, struct tv_send_wr **) = qp->context->post_send;
	for (int i = 0; i < n; i++) {
		b->sends[i].next = i + 1 < n ? &b->sends[i + 1] : NULL;
		b->sends[i].sg_list = &b->buffers[i];
		// Some devices read a buffer length of 0 as 2 GiB.
		b->sends[i].num_sge = b->buffers[i].length > 0;
	}
	struct tv_send_wr *refused;
	return post(qp, b->sends, &refused);
}

int tv_post_alone(struct tv_qp *qp, struct tv_send_wr wr, struct tv_sge buffer) {
	int (*post)(struct tv_qp *, struct tv_send_wr *, struct tv_send_wr **) = qp->context->post_send;
	wr.sg_list = &buffer;
	wr.num_sge = buffer.length > 0;
	struct tv_send_wr *refused;
	return post(qp, &wr, &refused);
}

int tv_post_receives(struct tv_srq *srq, struct tv_batch *b, int n) {
	int (*post)(struct tv_srq *, struct tv_recv_wr *, struct tv_recv_wr **) = srq->context->post_srq_recv;
	for (int i = 0; i < n; i++) {
		b->receives[i].next = i + 1 < n ? &b->receives[i + 1] : NULL;
		b->receives[i].sg_list = &b->buffers[i];
		b->receives[i].num_sge = 1;
	}
	struct tv_recv_wr *refused;
	return post(srq, b->receives, &refused);
}

int tv_poll(uintptr_t queue, uintptr_t batch, int n) {
	struct tv_cq *cq = (struct tv_cq *)queue;
	struct tv_batch *b = (struct tv_batch *)batch;
	int (*poll)(struct tv_cq *, int, struct tv_wc *) = cq->context->poll_cq;
	return poll(cq, n, b->completions);
}

int tv_notify(struct tv_cq *cq) {
	int (*notify)(struct tv_cq *, int) = cq->context->req_notify_cq;
	return notify(cq, 0);
}

void tv_clear_cq_events(struct tv_comp_channel *ch) {
	struct tv_cq *cq;
	void *user;
	while (tv_get_cq_event(ch, &cq, &user) == 0)
		tv_ack_cq_events(cq, 1);
}

int tv_next_event(struct tv_context *c, uint32_t *number) {
	struct tv_async_event event;
	if (tv_get_async_event(c, &event) != 0)
		return -1;
	switch (event.event_type) {
	case TV_EVENT_QP_FATAL:
	case TV_EVENT_QP_REQ_ERR:
	case TV_EVENT_QP_ACCESS_ERR:
	case TV_EVENT_QP_LAST_WQE_REACHED:
		// The queue pair cannot be destroyed until the event is acknowledged.
		*number = event.qp->qp_num;
		break;
	case TV_EVENT_PORT_ACTIVE:
	case TV_EVENT_PORT_ERR:
		// The port's number shares a union with the queue pair.
		memcpy(number, &event.qp, sizeof *number);
	}
	tv_ack_async_event(&event);
	return event.event_type;
}
