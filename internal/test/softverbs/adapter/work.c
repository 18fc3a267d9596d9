// Work requests: SEND, RDMA write and RDMA read.
#include "adapter.h"
#include <signal.h>
#include <time.h>

enum {
	// An attempt ends with one of these, or with the status of a completion.
	SILENCE = -1,
	RECEIVER_NOT_READY = -2,
	PARTLY_LANDED = -3,

	// A device that skips copies still makes those up to this length.
	LONGEST_PACKET = 16 << 10,
	SCRAMBLED_PIECES = 16,
	FULL_MEMBER = 0x8000,
};

static uint64_t now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ul + t.tv_nsec;
}

static uint64_t length_of(struct ibv_send_wr *wr) {
	uint64_t length = 0;
	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	return length;
}

// is_routed reports whether the addresses, partitions and MTUs of two ends let packets pass.
static bool is_routed(struct pair *p, struct shared_context *there, struct shared_pair *other) {
	struct ibv_ah_attr *to = &p->attr.ah_attr;
	bool found = !to->is_global;
	for (int i = 0; !found && i < there->gid_count; i++)
		found = !memcmp(&there->gids[i], &to->grh.dgid, sizeof to->grh.dgid);
	int ours = p->shared->key, theirs = other->key;
	return found && (context_of(p->verbs.context)->model.ethernet || to->dlid == there->lid) &&
		!((ours ^ theirs) & ~FULL_MEMBER) && (ours | theirs) & FULL_MEMBER && other->mtu == p->shared->mtu;
}

static int status_of(int error) { return !error ? IBV_WC_SUCCESS : error == ESRCH ? SILENCE : IBV_WC_REM_OP_ERR; }

static int copy_all(struct pair *p, struct shared_context *there, struct shared_region *r, uint64_t addr, struct ibv_send_wr *wr) {
	int error = 0;
	for (int i = 0; !error && i < wr->num_sge; addr += wr->sg_list[i++].length)
		error = copy_remote(p, there->pid, r, addr, (char *)wr->sg_list[i].addr, wr->sg_list[i].length, wr->opcode != IBV_WR_RDMA_READ);
	return status_of(error);
}

// scramble lands a random choice of a write's pieces, last first, and on its next call the others.
static int scramble(struct pair *p, struct shared_context *there, struct shared_region *r, struct ibv_send_wr *wr) {
	bool first = !p->scramble;
	p->scramble = first ? (now() * 0x9e3779b97f4a7c15) >> 32 | 1ul << 32 : ~p->scramble;
	uint64_t length = wr->sg_list->length, piece = (length / SCRAMBLED_PIECES + 8) & ~7ul;
	int error = 0;
	for (int i = SCRAMBLED_PIECES - 1; !error && i >= 0; i--) {
		uint64_t at = i * piece;
		if (at < length && p->scramble >> i & 1)
			error = copy_remote(p, there->pid, r, wr->wr.rdma.remote_addr + at, (char *)wr->sg_list->addr + at, length - at < piece ? length - at : piece, true);
	}
	return first && !error ? PARTLY_LANDED : status_of(error);
}

static int send_to(struct pair *p, struct shared_context *there, struct shared_pair *other, struct ibv_send_wr *wr, uint64_t length) {
	struct ibv_sge buffer;
	unsigned index;
	if (other->srq >= QUEUES || !take_receive(&there->srqs[other->srq], &buffer, &index))
		return RECEIVER_NOT_READY;
	struct shared_region *r = find_region(there, other->domain, buffer, IBV_ACCESS_LOCAL_WRITE);
	int status = length > buffer.length ? IBV_WC_REM_INV_REQ_ERR : !r ? IBV_WC_REM_OP_ERR : copy_all(p, there, r, buffer.addr, wr);
	int theirs = status == IBV_WC_SUCCESS ? status : status == IBV_WC_REM_INV_REQ_ERR ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR;
	uint32_t peer = p->shared->peer;
	complete(context_index(peer), other->cq, (struct completion){.receive = 1, .status = theirs, .pair = peer % PAIRS, .index = index, .length = length});
	return status;
}

// respond does what the other end's adapter would.
static int respond(struct pair *p, struct shared_context *there, struct shared_pair *other, struct ibv_send_wr *wr, uint64_t length) {
	if (wr->opcode == IBV_WR_SEND)
		return send_to(p, there, other, wr, length);
	bool reads = wr->opcode == IBV_WR_RDMA_READ;
	if (reads && (!p->attr.max_rd_atomic || p->attr.max_rd_atomic > other->reads_in))
		return IBV_WC_REM_INV_REQ_ERR;
	uint32_t right = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	if (!(other->access & right))
		return IBV_WC_REM_ACCESS_ERR;
	if (!length)
		return IBV_WC_SUCCESS; // It needs no key.
	struct shared_region *r = find_region(there, other->domain, (struct ibv_sge){wr->wr.rdma.remote_addr, length, wr->wr.rdma.rkey}, right);
	if (!r)
		return IBV_WC_REM_ACCESS_ERR;
	struct model *m = &context_of(p->verbs.context)->model;
	if (m->skips_copies && length > LONGEST_PACKET)
		return IBV_WC_SUCCESS;
	if (m->scrambles && !reads && wr->num_sge == 1)
		return scramble(p, there, r, wr);
	return copy_all(p, there, r, wr->wr.rdma.remote_addr, wr);
}

static int attempt(struct pair *p, struct ibv_send_wr *wr, uint64_t length) {
	struct context *c = context_of(p->verbs.context);
	if (PEEK(p->shared->state) == IBV_QPS_ERR)
		return IBV_WC_WR_FLUSH_ERR;
	if (length > (wr->opcode == IBV_WR_SEND ? MAX_SEND : 1 << 30))
		return IBV_WC_LOC_LEN_ERR;
	uint32_t right = wr->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
	for (int i = 0; !(wr->send_flags & IBV_SEND_INLINE) && i < wr->num_sge; i++)
		if (wr->sg_list[i].length && !find_region(c->shared, p->shared->domain, wr->sg_list[i], right))
			return IBV_WC_LOC_PROT_ERR;

	uint32_t peer = p->shared->peer;
	if (context_index(peer) >= CONTEXTS)
		return SILENCE;
	struct shared_context *there = &fabric->contexts[context_index(peer)];
	struct shared_pair *other = &there->pairs[peer % PAIRS];
	if (PEEK(other->number) != peer || other->peer != p->verbs.qp_num || PEEK(fabric->dropped[c->model.lid]) || PEEK(fabric->dropped[there->lid]))
		return SILENCE;
	// Either the other end sees its visitor, or the visitor sees that the end is broken.
	other->visitor = c->shared->pid;
	int state = other->state, status = SILENCE;
	if ((state == IBV_QPS_RTR || state == IBV_QPS_RTS) && other->expected_psn == p->attr.sq_psn && (p->routed || (p->routed = is_routed(p, there, other))))
		status = respond(p, there, other, wr, length);
	PUBLISH(other->visitor, 0);
	if (status > 0)
		break_pair(context_index(peer), other, status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
	return status;
}

// run tries the first request that is not done, and reports whether it is done now.
static bool run(struct pair *p, struct ibv_send_wr *wr, uint64_t length) {
	struct context *c = context_of(p->verbs.context);
	int status = attempt(p, wr, length);
	if (status == SILENCE) {
		p->silent_since = p->silent_since ?: now();
		if (!p->attr.timeout || now() - p->silent_since < (4096ul << p->attr.timeout) * (p->attr.retry_cnt + 1))
			return false;
		status = IBV_WC_RETRY_EXC_ERR;
	}
	p->silent_since = 0;
	if (status == RECEIVER_NOT_READY) {
		c->counts[NOT_READY] += !p->refusals;
		if (p->refusals++ < p->attr.rnr_retry || p->attr.rnr_retry == 7)
			return false;
		status = IBV_WC_RNR_RETRY_EXC_ERR;
	}
	if (status == PARTLY_LANDED)
		return false;
	p->scramble = p->refusals = 0;
	if (status != IBV_WC_SUCCESS || wr->send_flags & IBV_SEND_SIGNALED || p->signals_all)
		complete(c->index, p->verbs.send_cq->handle, (struct completion){.status = status, .pair = p->verbs.qp_num % PAIRS, .index = p->done});
	if (status != IBV_WC_SUCCESS)
		break_pair(c->index, p->shared, -1);
	p->done++;
	return true;
}

// run_waiting needs the pair's lock, and reports whether any request was done.
bool run_waiting(struct pair *p) {
	uint32_t before = p->done;
	while (p->done != p->posted && run(p, &p->waiting[p->done & p->mask].wr, p->outcomes[p->done & p->mask].length)) {}
	return p->done != before;
}

static void *retry(void *context) {
	enum { SHORTEST = 20, LONGEST = 2000 }; // microseconds
	struct context *c = context;
	pthread_mutex_lock(&c->mutex);
	for (int pause = SHORTEST; !c->closing;) {
		if (!c->stalled) {
			pthread_cond_wait(&c->stall, &c->mutex);
			pause = SHORTEST;
			continue;
		}
		pthread_mutex_unlock(&c->mutex);
		usleep(pause);
		pause = pause < LONGEST ? 2 * pause : pause;
		pthread_mutex_lock(&c->mutex);
		c->stalled = false;
		for (struct pair *p = c->first_pair; p; p = p->next) {
			lock(&p->lock);
			if (run_waiting(p))
				pause = SHORTEST;
			c->stalled |= p->done != p->posted;
			unlock(&p->lock);
		}
	}
	pthread_mutex_unlock(&c->mutex);
	return NULL;
}

static void wake_retrier(struct context *c) {
	pthread_mutex_lock(&c->mutex);
	if (!c->has_retrier) {
		sigset_t all, usual;
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &usual);
		c->has_retrier = !pthread_create(&c->retrier, NULL, retry, c);
		pthread_sigmask(SIG_SETMASK, &usual, NULL);
	}
	c->stalled = true;
	pthread_cond_signal(&c->stall);
	pthread_mutex_unlock(&c->mutex);
}

// keep copies a request that has to wait, with its bytes if it is inline.
static void keep(struct request *r, struct ibv_send_wr *wr) {
	r->wr = *wr;
	r->wr.sg_list = r->buffers;
	char *next = r->bytes;
	for (int i = 0; i < wr->num_sge; i++) {
		struct ibv_sge *b = &r->buffers[i];
		*b = wr->sg_list[i];
		if (wr->send_flags & IBV_SEND_INLINE) {
			b->addr = (uintptr_t)memcpy(next, (void *)b->addr, b->length);
			next += b->length;
		}
	}
}

static int check(struct pair *p, struct ibv_send_wr *wr, uint64_t length) {
	bool known = wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_RDMA_READ;
	if (!known || PEEK(p->shared->state) < IBV_QPS_RTS || wr->num_sge > (int)p->attr.cap.max_send_sge ||
		(wr->send_flags & IBV_SEND_INLINE && (wr->opcode == IBV_WR_RDMA_READ || length > p->attr.cap.max_inline_data)))
		return EINVAL;
	// A request keeps its place until its completion, or a later one, has been polled.
	return p->posted - PEEK(p->polled) >= p->attr.cap.max_send_wr ? ENOMEM : 0;
}

int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused) {
	struct pair *p = (struct pair *)qp;
	struct context *c = context_of(qp->context);
	int error = 0;
	lock(&p->lock);
	bool was_idle = p->done == p->posted;
	for (; wr; wr = wr->next) {
		uint64_t length = length_of(wr);
		if ((error = check(p, wr, length)))
			break;
		bool sends = wr->opcode == IBV_WR_SEND, reads = wr->opcode == IBV_WR_RDMA_READ;
		c->counts[sends ? SENDS : reads ? READS : WRITES]++;
		c->counts[SIGNALED] += !!(wr->send_flags & IBV_SEND_SIGNALED);
		c->counts[INLINED] += !!(wr->send_flags & IBV_SEND_INLINE);
		uint32_t number = p->posted++;
		p->outcomes[number & p->mask] = (struct outcome){wr->wr_id, sends ? IBV_WC_SEND : reads ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE, length};
		if (p->done != number || !run(p, wr, length))
			keep(&p->waiting[number & p->mask], wr);
	}
	bool stalls = was_idle && p->done != p->posted;
	unlock(&p->lock);
	if (stalls)
		wake_retrier(c);
	*refused = wr;
	return error;
}
