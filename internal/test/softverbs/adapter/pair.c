// Reliable queue pairs and their states. Each needs a shared receive queue in order to receive.
#include "adapter.h"

enum { NO_SRQ = QUEUES };

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *a) {
	struct context *c = context_of(pd->context);
	if (a->qp_type != IBV_QPT_RC)
		return refuse(EOPNOTSUPP);
	if (!a->send_cq || !a->recv_cq || a->cap.max_send_wr > SQ_DEPTH || a->cap.max_send_sge > MAX_SGE ||
		a->cap.max_inline_data > (uint32_t)c->model.inline_limit)
		return refuse(EINVAL);
	a->cap.max_inline_data = c->model.inline_limit;
	uint32_t room = 1;
	while (room < a->cap.max_send_wr)
		room *= 2;
	struct pair *p = calloc(1, sizeof *p + room * (sizeof *p->outcomes + sizeof *p->waiting));
	if (!p)
		return NULL;
	p->outcomes = (struct outcome *)(p + 1);
	p->waiting = (struct request *)(p->outcomes + room);
	p->mask = room - 1, p->attr.cap = a->cap, p->signals_all = a->sq_sig_all;
	p->verbs = (struct ibv_qp){
		.context = pd->context, .qp_context = a->qp_context, .pd = pd, .send_cq = a->send_cq, .recv_cq = a->recv_cq, .srq = a->srq, .qp_type = IBV_QPT_RC,
	};

	pthread_mutex_lock(&c->mutex);
	for (int tries = 0; !p->shared && tries < PAIRS; tries++) {
		uint32_t place = ++c->last_pair % PAIRS;
		if (c->pairs[place])
			continue;
		c->pairs[place] = p;
		p->next = c->first_pair, c->first_pair = p;
		p->shared = &c->shared->pairs[place];
		*p->shared = (struct shared_pair){.domain = pd->handle, .cq = a->recv_cq->handle, .srq = a->srq ? a->srq->handle : NO_SRQ};
		p->shared->number = p->verbs.qp_num = (c->index + 1) * PAIRS + place;
		((struct cq *)a->send_cq)->users++, ((struct cq *)a->recv_cq)->users++;
		if (a->srq)
			((struct srq *)a->srq)->users++;
	}
	pthread_mutex_unlock(&c->mutex);
	if (p->shared)
		return &p->verbs;
	free(p);
	return refuse(ENOMEM);
}

// await_visitor waits until the other end has left a broken pair's memory, or has died. It reports
// false if that process is stopped in the middle of its copy, which no adapter would be.
bool await_visitor(struct shared_pair *p) {
	for (pid_t visitor; (visitor = p->visitor); sched_yield()) {
		char state = process_state(visitor);
		if (state == 'Z' || state == 'T')
			return state == 'Z';
	}
	return true;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
	struct pair *p = (struct pair *)qp;
	struct context *c = context_of(qp->context);
	p->shared->state = IBV_QPS_ERR;
	if (!await_visitor(p->shared))
		return EBUSY;
	pthread_mutex_lock(&c->mutex);
	if (p->unacknowledged) {
		pthread_mutex_unlock(&c->mutex);
		return EBUSY;
	}
	struct pair **link = &c->first_pair;
	while (*link != p)
		link = &(*link)->next;
	*link = p->next;
	struct cq *sends = (struct cq *)qp->send_cq, *receives = (struct cq *)qp->recv_cq;
	lock(&sends->lock);
	c->pairs[qp->qp_num % PAIRS] = NULL;
	unlock(&sends->lock);
	p->shared->number = 0;
	sends->users--, receives->users--;
	if (qp->srq)
		((struct srq *)qp->srq)->users--;
	pthread_mutex_unlock(&c->mutex);
	for (int i = 0; i < VIEWS; i++)
		if (p->views[i].file)
			munmap(p->views[i].bytes, p->views[i].length);
	free(p);
	return 0;
}

static void transcribe(struct model *m, struct ibv_qp_attr *a, int mask) {
	FILE *f = m->transcript[0] ? fopen(m->transcript, "ae") : NULL;
	if (!f)
		return;
	struct ibv_ah_attr *to = &a->ah_attr;
	if (mask & IBV_QP_PKEY_INDEX)
		fprintf(f, "partition index=%d\n", a->pkey_index);
	if (mask & IBV_QP_AV)
		fprintf(f, "route port=%d lid=%#x level=%d pair=%d mtu=%d\n", to->port_num, to->dlid, to->sl, a->dest_qp_num, 128 << a->path_mtu);
	if (mask & IBV_QP_AV && to->is_global)
		fprintf(f, "global from=%d to=%d class=%d hops=%d\n", to->grh.sgid_index, to->grh.dgid.raw[15], to->grh.traffic_class, to->grh.hop_limit);
	if (mask & IBV_QP_RQ_PSN)
		fprintf(f, "receive psn=%d reads=%d\n", a->rq_psn, a->max_dest_rd_atomic);
	if (mask & IBV_QP_SQ_PSN)
		fprintf(f, "send psn=%d reads=%d timeout=%d retries=%d\n", a->sq_psn, a->max_rd_atomic, a->timeout, a->retry_cnt);
	fclose(f);
}

// is_valid holds a change of state to the attributes that ibv_modify_qp(3) requires, and to the device's limits.
static bool is_valid(struct pair *p, struct ibv_qp_attr *a, int mask) {
	static const int required[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
	};
	struct model *m = &context_of(p->verbs.context)->model;
	if ((int)a->qp_state != p->shared->state + 1 || a->qp_state > IBV_QPS_RTS || required[a->qp_state] & ~mask ||
		(mask & IBV_QP_PKEY_INDEX && a->pkey_index >= m->key_count))
		return false;
	if (a->qp_state == IBV_QPS_INIT)
		return a->port_num == 1;
	if (a->qp_state == IBV_QPS_RTS)
		return a->max_rd_atomic <= 32 && a->retry_cnt <= 7 && a->rnr_retry <= 7 && a->timeout <= 31;
	union ibv_gid source;
	ibv_query_gid(p->verbs.context, 1, a->ah_attr.grh.sgid_index, &source);
	bool routable = a->ah_attr.is_global ? source.global.interface_id != 0 : !m->ethernet && !m->needs_gid;
	return routable && a->path_mtu >= IBV_MTU_256 && 128 << a->path_mtu <= m->mtu && a->max_dest_rd_atomic <= 16 && a->ah_attr.sl <= 15;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *a, int mask) {
	struct pair *p = (struct pair *)qp;
	struct context *c = context_of(qp->context);
	struct shared_pair *s = p->shared;
	if (!(mask & IBV_QP_STATE) || (a->qp_state != IBV_QPS_ERR && !is_valid(p, a, mask)))
		return EINVAL;
	if (a->qp_state == IBV_QPS_RTR && c->model.arp_timeouts > 0) {
		c->model.arp_timeouts--;
		return ETIMEDOUT;
	}
	transcribe(&c->model, a, mask);
	lock(&p->lock);
	if (mask & IBV_QP_PKEY_INDEX)
		s->key = c->model.keys[a->pkey_index];
	if (mask & IBV_QP_ACCESS_FLAGS)
		s->access = a->qp_access_flags;
	if (a->qp_state == IBV_QPS_RTR) {
		p->attr.ah_attr = a->ah_attr;
		s->peer = a->dest_qp_num, s->mtu = a->path_mtu, s->reads_in = a->max_dest_rd_atomic, s->expected_psn = a->rq_psn;
	} else if (a->qp_state == IBV_QPS_RTS) {
		p->attr.sq_psn = a->sq_psn, p->attr.max_rd_atomic = a->max_rd_atomic;
		p->attr.timeout = a->timeout, p->attr.retry_cnt = a->retry_cnt, p->attr.rnr_retry = a->rnr_retry;
	}
	if (a->qp_state == IBV_QPS_ERR) {
		break_pair(c->index, s, -1);
		run_waiting(p);
	} else {
		s->state = a->qp_state;
	}
	qp->state = a->qp_state;
	unlock(&p->lock);
	return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *a, int mask, struct ibv_qp_init_attr *init) {
	(void)mask;
	struct pair *p = (struct pair *)qp;
	*a = p->attr;
	a->qp_state = p->shared->state;
	*init = (struct ibv_qp_init_attr){.send_cq = qp->send_cq, .recv_cq = qp->recv_cq, .srq = qp->srq, .cap = a->cap, .qp_type = qp->qp_type};
	return 0;
}
