// Devices, their ports and their events.
#include "adapter.h"
#include <endian.h>
#include <glob.h>
#include <sys/prctl.h>

struct fabric *fabric;
static char folder[PATH_MAX / 2];

// process_state returns the letter that ps shows, or 'Z' for a process that is gone.
char process_state(pid_t pid) {
	char text[512] = "";
	snprintf(text, sizeof text, "/proc/%d/stat", pid);
	int fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT || errno == ESRCH ? 'Z' : 'R';
	ssize_t n = read(fd, text, sizeof text - 1);
	close(fd);
	char *name_end = n > 0 ? strrchr(text, ')') : NULL;
	return name_end ? name_end[2] : 'Z';
}

void path_of(char path[PATH_MAX], const char *kind, uint64_t number) {
	snprintf(path, PATH_MAX, "%s/%s-%lu", folder, kind, number);
}

int open_pipe(const char *kind, uint64_t number) {
	char path[PATH_MAX];
	path_of(path, kind, number);
	unlink(path); // A process that was killed leaves its pipes behind.
	return mknod(path, S_IFIFO | 0600, 0) ? -1 : open(path, O_RDWR | O_CLOEXEC);
}

void close_pipe(int fd, const char *kind, uint64_t number) {
	char path[PATH_MAX];
	path_of(path, kind, number);
	unlink(path);
	close(fd);
}

// notify opens the pipe for reading too, so that a dead owner causes no SIGPIPE.
void notify(const char *kind, uint64_t number, struct notice notice) {
	char path[PATH_MAX];
	path_of(path, kind, number);
	int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0) {
		(void)!write(fd, &notice, sizeof notice);
		close(fd);
	}
}

static void join_fabric(void) {
	char path[PATH_MAX];
	snprintf(folder, sizeof folder, "%s", getenv("SOFTVERBS_FABRIC") ?: "");
	snprintf(path, sizeof path, "%s/fabric", folder);
	int fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return;
	if (ftruncate(fd, sizeof *fabric) == 0) {
		void *mapped = mmap(NULL, sizeof *fabric, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
		fabric = mapped == MAP_FAILED ? NULL : mapped;
	}
	close(fd);
	// Under Yama, this lets the descendants of the fabric's maker copy from each other.
	prctl(PR_SET_PTRACER, atol(getenv("SOFTVERBS_MAKER") ?: "0"));
}

static bool read_model(const char *device_path, struct model *m) {
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/model", device_path);
	FILE *f = fopen(path, "re");
	if (!f)
		return false;
	bool ok = fscanf(f, "%d %d %d %d %d %d %d %d %d %d %d %d %d %d %d", &m->lid, &m->ethernet, &m->iwarp, &m->down, &m->needs_gid,
		&m->mtu, &m->inline_limit, &m->srq_depth, &m->scrambles, &m->skips_copies, &m->limits_locking, &m->refuses_rings,
		&m->arp_timeouts, &m->key_count, &m->gid_count) == 15;
	ok = ok && m->lid < MAX_LID && m->inline_limit <= MAX_INLINE && m->srq_depth <= SRQ_DEPTH && m->key_count <= MAX_TABLE && m->gid_count <= MAX_TABLE;
	for (int i = 0; ok && i < m->key_count; i++)
		ok = fscanf(f, "%hu", &m->keys[i]) == 1;
	for (int i = 0; ok && i < m->gid_count; i++) {
		struct ibv_gid_entry *g = &m->gids[i];
		ok = fscanf(f, "%u %u %u", &g->port_num, &g->gid_index, &g->gid_type) == 3;
		for (int j = 0; ok && j < 16; j++)
			ok = fscanf(f, "%2hhx", &g->gid.raw[j]) == 1;
	}
	if (fscanf(f, " %4095[^\n]", m->transcript) != 1)
		m->transcript[0] = 0;
	fclose(f);
	return ok;
}

// The list and its devices are one allocation. An open device keeps a copy of its own.
struct ibv_device **ibv_get_device_list(int *count) {
	char pattern[PATH_MAX];
	snprintf(pattern, sizeof pattern, "%s/class/infiniband/*", getenv("SYSFS_PATH") ?: "/sys");
	glob_t found = {0};
	glob(pattern, 0, NULL, &found);
	size_t room = found.gl_pathc + 1, n = 0;
	struct ibv_device **list = calloc(room, sizeof *list + sizeof **list);
	for (size_t i = 0; list && i < found.gl_pathc; i++) {
		struct model m;
		if (!read_model(found.gl_pathv[i], &m))
			continue;
		struct ibv_device *d = list[n] = (struct ibv_device *)(list + room) + n;
		d->node_type = IBV_NODE_CA;
		d->transport_type = m.iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
		snprintf(d->name, sizeof d->name, "%s", strrchr(found.gl_pathv[i], '/') + 1);
		snprintf(d->dev_name, sizeof d->dev_name, "softverbs%zu", n++);
		snprintf(d->ibdev_path, sizeof d->ibdev_path, "%s", found.gl_pathv[i]);
	}
	globfree(&found);
	if (count)
		*count = n;
	return list;
}

void ibv_free_device_list(struct ibv_device **list) { free(list); }
const char *ibv_get_device_name(struct ibv_device *d) { return d->name; }

// claim_context goes round the table, so that a place is used again as late as possible.
static int claim_context(void) {
	for (int tries = 0; tries < 2 * CONTEXTS; tries++) {
		int i = fabric->serial++ % CONTEXTS;
		pid_t owner = fabric->owners[i];
		if ((!owner || process_state(owner) == 'Z') && atomic_compare_exchange_strong(&fabric->owners[i], &owner, getpid()))
			return i;
	}
	return -1;
}

static void wipe(struct shared_context *shared) {
	if (syscall(SYS_madvise, shared, sizeof *shared, MADV_REMOVE))
		memset(shared, 0, sizeof *shared);
}

static uint64_t events_pipe(int lid, int context) { return lid * 1000 + context; }

struct ibv_context *ibv_open_device(struct ibv_device *d) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, join_fabric);
	struct context *c = calloc(1, sizeof *c);
	if (!c || !fabric || !read_model(d->ibdev_path, &c->model) || (c->index = claim_context()) < 0) {
		free(c);
		return refuse(ENODEV);
	}
	if ((c->verbs.async_fd = open_pipe("events", events_pipe(c->model.lid, c->index))) < 0) {
		fabric->owners[c->index] = 0;
		free(c);
		return NULL;
	}
	c->device = *d;
	c->counts = fabric->counts[c->index];
	c->shared = &fabric->contexts[c->index];
	wipe(c->shared);
	c->shared->pid = getpid();
	c->shared->lid = c->model.lid;
	c->shared->gid_count = c->model.gid_count;
	for (int i = 0; i < c->model.gid_count; i++)
		c->shared->gids[i] = c->model.gids[i].gid;
	pthread_mutex_init(&c->mutex, NULL);
	pthread_cond_init(&c->stall, NULL);
	c->verbs.device = &c->device;
	c->verbs.cmd_fd = -1;
	c->verbs.num_comp_vectors = 1;
	c->verbs.ops.poll_cq = poll_cq;
	c->verbs.ops.req_notify_cq = req_notify_cq;
	c->verbs.ops.post_srq_recv = post_srq_recv;
	c->verbs.ops.post_send = post_send;
	return &c->verbs;
}

int ibv_close_device(struct ibv_context *verbs) {
	struct context *c = context_of(verbs);
	pthread_mutex_lock(&c->mutex);
	c->closing = true;
	pthread_cond_signal(&c->stall);
	pthread_mutex_unlock(&c->mutex);
	if (c->has_retrier)
		pthread_join(c->retrier, NULL);
	close_pipe(verbs->async_fd, "events", events_pipe(c->model.lid, c->index));
	wipe(c->shared);
	fabric->owners[c->index] = 0;
	free(c);
	return 0;
}

int ibv_query_device(struct ibv_context *verbs, struct ibv_device_attr *a) {
	struct model *m = &context_of(verbs)->model;
	*a = (struct ibv_device_attr){
		.node_guid = htobe64(m->lid), .sys_image_guid = htobe64(m->lid), .phys_port_cnt = 1, .max_pkeys = MAX_TABLE,
		.max_pd = INT_MAX, .max_mr = REGIONS, .max_mr_size = UINT64_MAX, .page_size_cap = getpagesize(),
		.max_qp = PAIRS, .max_qp_wr = SQ_DEPTH, .max_sge = MAX_SGE, .max_sge_rd = MAX_SGE,
		.max_qp_rd_atom = 16, .max_qp_init_rd_atom = 32, .max_cq = QUEUES, .max_cqe = CQ_DEPTH,
		.max_srq = m->srq_depth ? QUEUES : 0, .max_srq_wr = m->srq_depth, .max_srq_sge = 1,
	};
	return 0;
}

// The exported verb fills only the fields that the oldest callers have room for.
int ibv_query_port(struct ibv_context *verbs, uint8_t port, struct _compat_ibv_port_attr *out) {
	struct model *m = &context_of(verbs)->model;
	if (port != 1)
		return EINVAL;
	struct ibv_port_attr a = {
		.state = m->down || fabric->dropped[m->lid] ? IBV_PORT_DOWN : IBV_PORT_ACTIVE, .phys_state = 5,
		.max_mtu = IBV_MTU_4096, .active_mtu = __builtin_ctz(m->mtu / 128), .max_msg_sz = 1 << 30,
		.gid_tbl_len = m->ethernet ? 4096 : m->gid_count, .pkey_tbl_len = m->key_count, .lid = m->ethernet ? 0 : m->lid,
		.active_width = 2, .active_speed = 32, // 4X EDR
		.link_layer = m->ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND, .flags = m->needs_gid ? IBV_QPF_GRH_REQUIRED : 0,
	};
	memcpy(out, &a, offsetof(struct ibv_port_attr, port_cap_flags2));
	return 0;
}

int ibv_query_pkey(struct ibv_context *verbs, uint8_t port, int index, __be16 *key) {
	struct model *m = &context_of(verbs)->model;
	if (port != 1 || index < 0 || index >= m->key_count)
		return errno = EINVAL, -1;
	*key = htobe16(m->keys[index]);
	return 0;
}

int ibv_query_gid(struct ibv_context *verbs, uint8_t port, int index, union ibv_gid *gid) {
	struct model *m = &context_of(verbs)->model;
	*gid = (union ibv_gid){0};
	for (int i = 0; i < m->gid_count; i++)
		if (m->gids[i].port_num == port && m->gids[i].gid_index == (uint32_t)index)
			*gid = m->gids[i].gid;
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *verbs, struct ibv_gid_entry *entries, size_t room, uint32_t flags, size_t size) {
	struct model *m = &context_of(verbs)->model;
	// The kernel's answer is one attribute of an ioctl, whose length has 16 bits.
	if (flags || size != sizeof *entries || room * size > UINT16_MAX || room < (size_t)m->gid_count)
		return -EINVAL;
	memcpy(entries, m->gids, m->gid_count * size);
	return m->gid_count;
}

void break_pair(unsigned context, struct shared_pair *p, int event) {
	if (atomic_exchange(&p->state, IBV_QPS_ERR) == IBV_QPS_ERR)
		return;
	uint64_t pipe = events_pipe(fabric->contexts[context].lid, context);
	if (event >= 0)
		notify("events", pipe, (struct notice){event, p->number});
	await_visitor(p);
	notify("events", pipe, (struct notice){IBV_EVENT_QP_LAST_WQE_REACHED, p->number});
}

void overflow(unsigned context) {
	notify("events", events_pipe(fabric->contexts[context].lid, context), (struct notice){IBV_EVENT_CQ_ERR, 0});
}

int ibv_get_async_event(struct ibv_context *verbs, struct ibv_async_event *e) {
	struct context *c = context_of(verbs);
	for (struct notice n; read(verbs->async_fd, &n, sizeof n) == sizeof n;) {
		*e = (struct ibv_async_event){.event_type = n.type, .element.port_num = n.number};
		if (n.number < PAIRS)
			return 0;
		// The events of a queue pair end with it, and it cannot end while one is unacknowledged.
		pthread_mutex_lock(&c->mutex);
		struct pair *p = c->pairs[n.number % PAIRS];
		if (p) {
			e->element.qp = &p->verbs;
			p->unacknowledged++;
		}
		pthread_mutex_unlock(&c->mutex);
		if (p)
			return 0;
	}
	return -1;
}

void ibv_ack_async_event(struct ibv_async_event *e) {
	if ((uintptr_t)e->element.qp >= PAIRS)
		((struct pair *)e->element.qp)->unacknowledged--;
}

const char *ibv_event_type_str(enum ibv_event_type type) {
	switch (type) {
	case IBV_EVENT_CQ_ERR: return "a completion queue has overflowed";
	case IBV_EVENT_QP_ACCESS_ERR: return "the peer made an access that no key allows";
	case IBV_EVENT_QP_REQ_ERR: return "the peer made an invalid request";
	default: return "an event of the software adapter";
	}
}

const char *ibv_wc_status_str(enum ibv_wc_status status) {
	switch (status) {
	case IBV_WC_LOC_LEN_ERR: return "local length error";
	case IBV_WC_LOC_PROT_ERR: return "local protection error";
	case IBV_WC_WR_FLUSH_ERR: return "flushed";
	case IBV_WC_REM_INV_REQ_ERR: return "remote invalid request";
	case IBV_WC_REM_ACCESS_ERR: return "remote access error";
	case IBV_WC_RETRY_EXC_ERR: return "retry count exceeded";
	case IBV_WC_RNR_RETRY_EXC_ERR: return "receiver-not-ready retry count exceeded";
	default: return "remote operation error";
	}
}
