// Completion queues, their channels, and shared receive queues.
#include "adapter.h"

union word {
	struct completion completion;
	uint64_t bits;
};

struct channel {
	struct ibv_comp_channel verbs;
	uint32_t number;
};

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *verbs) {
	struct channel *ch = calloc(1, sizeof *ch);
	if (!ch)
		return NULL;
	ch->verbs.context = verbs;
	ch->number = ++fabric->serial;
	if ((ch->verbs.fd = open_pipe("channel", ch->number)) >= 0)
		return &ch->verbs;
	free(ch);
	return NULL;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *ch) {
	if (ch->refcnt)
		return EBUSY;
	close_pipe(ch->fd, "channel", ((struct channel *)ch)->number);
	free(ch);
	return 0;
}

// enter puts a queue in the first free place of a context's table, and returns that, or -1.
static int enter(struct context *c, void **table, void *queue) {
	int place = -1;
	pthread_mutex_lock(&c->mutex);
	for (int i = 0; queue && place < 0 && i < QUEUES; i++)
		if (!table[i])
			table[place = i] = queue;
	pthread_mutex_unlock(&c->mutex);
	if (place < 0)
		free(queue);
	return place;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *verbs, int depth, void *user, struct ibv_comp_channel *ch, int vector) {
	struct context *c = context_of(verbs);
	if (depth < 1 || depth > CQ_DEPTH || vector)
		return refuse(EINVAL);
	struct cq *q = calloc(1, sizeof *q);
	int place = enter(c, (void **)c->cqs, q);
	if (place < 0)
		return refuse(ENOMEM);
	q->verbs = (struct ibv_cq){.context = verbs, .channel = ch, .cq_context = user, .handle = place, .cqe = depth};
	// The queue goes on from where the last one in its place ended.
	q->shared = &c->shared->cqs[place];
	q->shared->depth = depth;
	q->shared->armed = 0;
	q->shared->channel = ch ? ((struct channel *)ch)->number : 0;
	if (ch)
		ch->refcnt++;
	return &q->verbs;
}

int ibv_destroy_cq(struct ibv_cq *cq) {
	struct cq *q = (struct cq *)cq;
	// The real verb would wait for ever for events that are not acknowledged.
	if (q->users || cq->comp_events_completed)
		return EBUSY;
	for (struct ibv_wc wc; poll_cq(cq, 1, &wc);) {}
	if (cq->channel)
		cq->channel->refcnt--;
	context_of(cq->context)->cqs[cq->handle] = NULL;
	free(q);
	return 0;
}

static uint8_t lap_of(uint64_t position) { return position / CQ_DEPTH + 1; }

void complete(unsigned context, unsigned cq, struct completion c) {
	struct shared_cq *q = &fabric->contexts[context].cqs[cq];
	for (uint64_t position = PEEK(q->tail);;) {
		_Atomic uint64_t *entry = &q->entries[position % CQ_DEPTH];
		union word old = {.bits = PEEK(*entry)}, new = {c};
		new.completion.lap = lap_of(position);
		if (old.completion.lap != (uint8_t)(lap_of(position) - 1)) {
			position++; // Another has filled this place.
			continue;
		}
		if ((int64_t)(position - PEEK(q->known_head)) >= q->depth) {
			uint64_t head = PEEK(q->head);
			PUBLISH(q->known_head, head);
			if ((int64_t)(position - head) >= q->depth)
				return overflow(context);
		}
		if (atomic_compare_exchange_strong(entry, &old.bits, new.bits)) {
			PUBLISH(q->tail, position + 1);
			break;
		}
	}
	if (q->armed && atomic_exchange(&q->armed, 0))
		notify("channel", q->channel, (struct notice){.number = cq});
}

// describe fills in wc, and frees what the request held. It reports false if the queue pair is gone.
static bool describe(struct context *c, struct completion done, struct ibv_wc *wc) {
	struct pair *p = c->pairs[done.pair];
	// Only these fields of a failed completion are defined, so the others get nonsense.
	*wc = (struct ibv_wc){.status = done.status, .qp_num = p ? p->verbs.qp_num : 0, .opcode = -1, .byte_len = -1};
	struct outcome o = {.opcode = IBV_WC_RECV, .length = done.length};
	if (done.receive) {
		struct srq *s = c->srqs[c->shared->pairs[done.pair].srq];
		if (!s)
			return false;
		lock(&s->lock);
		o.id = s->ids[done.index];
		s->free[s->free_count++] = done.index;
		unlock(&s->lock);
	} else if (p) {
		o = p->outcomes[done.index & p->mask];
		uint32_t polled = PEEK(p->polled);
		PUBLISH(p->polled, polled + (uint16_t)(done.index + 1 - polled));
	}
	wc->wr_id = o.id;
	if (done.status == IBV_WC_SUCCESS)
		wc->opcode = o.opcode, wc->byte_len = o.length;
	return p;
}

static bool is_filled(struct shared_cq *q, uint64_t position, union word *entry) {
	entry->bits = PEEK(q->entries[position % CQ_DEPTH]);
	return entry->completion.lap == lap_of(position);
}

int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *out) {
	struct cq *q = (struct cq *)cq;
	union word entry;
	if (!is_filled(q->shared, PEEK(q->shared->head), &entry))
		return 0;
	int n = 0;
	lock(&q->lock);
	uint64_t head = PEEK(q->shared->head);
	for (; n < room && is_filled(q->shared, head, &entry); head++)
		n += describe(context_of(cq->context), entry.completion, &out[n]);
	PUBLISH(q->shared->head, head);
	unlock(&q->lock);
	return n;
}

int req_notify_cq(struct ibv_cq *cq, int solicited) {
	(void)solicited; // An event too many is allowed.
	((struct cq *)cq)->shared->armed = cq->channel != NULL;
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *ch, struct ibv_cq **cq, void **user) {
	for (struct notice n; read(ch->fd, &n, sizeof n) == sizeof n;) {
		struct cq *q = context_of(ch->context)->cqs[n.number];
		if (q) {
			*cq = &q->verbs, *user = q->verbs.cq_context;
			q->verbs.comp_events_completed++;
			return 0;
		}
	}
	return -1;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned n) { cq->comp_events_completed -= n; }

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *a) {
	struct context *c = context_of(pd->context);
	if (a->attr.max_wr < 1 || a->attr.max_wr > (uint32_t)c->model.srq_depth || a->attr.max_sge > 1)
		return refuse(EINVAL);
	struct srq *s = calloc(1, sizeof *s);
	int place = enter(c, (void **)c->srqs, s);
	if (place < 0)
		return refuse(ENOMEM);
	s->verbs = (struct ibv_srq){.context = pd->context, .srq_context = a->srq_context, .pd = pd, .handle = place};
	s->shared = &c->shared->srqs[place];
	s->tail = s->shared->head;
	for (; s->free_count < (int)a->attr.max_wr; s->free_count++)
		s->free[s->free_count] = s->free_count;
	return &s->verbs;
}

int ibv_destroy_srq(struct ibv_srq *srq) {
	struct srq *s = (struct srq *)srq;
	if (s->users)
		return EBUSY;
	s->shared->head = s->tail;
	context_of(srq->context)->srqs[srq->handle] = NULL;
	free(s);
	return 0;
}

int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused) {
	struct srq *s = (struct srq *)srq;
	lock(&s->lock);
	for (; wr && wr->num_sge == 1 && s->free_count; wr = wr->next) {
		// As on an adapter, a bad buffer shows only when a message meets it.
		struct shared_region *r = find_region(context_of(srq->context)->shared, srq->pd->handle, *wr->sg_list, IBV_ACCESS_LOCAL_WRITE);
		if (r && !PEEK(r->file))
			share_region(r);
		struct shared_receive *entry = &s->shared->entries[s->tail % SRQ_DEPTH];
		entry->buffer = *wr->sg_list;
		entry->index = s->free[--s->free_count];
		s->ids[entry->index] = wr->wr_id;
		PUBLISH(entry->turn, ++s->tail);
	}
	unlock(&s->lock);
	*refused = wr;
	return !wr ? 0 : wr->num_sge == 1 ? ENOMEM : EINVAL;
}

bool take_receive(struct shared_srq *srq, struct ibv_sge *buffer, unsigned *index) {
	for (;;) {
		uint64_t head = PEEK(srq->head);
		struct shared_receive *entry = &srq->entries[head % SRQ_DEPTH];
		if (PEEK(entry->turn) <= head)
			return false;
		*buffer = entry->buffer, *index = entry->index;
		if (atomic_compare_exchange_strong(&srq->head, &head, head + 1))
			return true;
	}
}
