// Registered memory, and copying to and from that of another process.
//
// An adapter reaches memory with no system call. To come close, the pages of receive buffers and of
// rings are moved into a file, which the other end maps. So a SEND and a write to a ring each cost one
// plain copy. All other memory is reached by process_vm_readv and process_vm_writev.
#include "adapter.h"
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/uio.h>

enum { POPULATE_READ = 22, POPULATE_WRITE = 23, LONGEST_RING = 1 << 20 };

struct domain {
	struct ibv_pd verbs;
	_Atomic int regions;
};

static _Atomic uint64_t locked;

struct ibv_pd *ibv_alloc_pd(struct ibv_context *verbs) {
	struct domain *d = calloc(1, sizeof *d);
	if (!d)
		return NULL;
	d->verbs = (struct ibv_pd){verbs, __atomic_add_fetch(&context_of(verbs)->last_domain, 1, __ATOMIC_RELAXED)};
	return &d->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *pd) {
	if (((struct domain *)pd)->regions)
		return EBUSY;
	free(pd);
	return 0;
}

static uint64_t whole_pages(uint64_t length) { return (length + getpagesize() - 1) & -(uint64_t)getpagesize(); }

static uint64_t locking_limit(void) {
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct caps[2] = {0};
	struct rlimit limit;
	syscall(SYS_capget, &header, caps);
	return caps[0].effective & 1 << CAP_IPC_LOCK || getrlimit(RLIMIT_MEMLOCK, &limit) ? UINT64_MAX : limit.rlim_cur;
}

// can_pin faults the pages in, as pinning does. Kernels before 5.14 cannot tell.
static bool can_pin(uint64_t addr, size_t length, bool writes) {
	uint64_t first = addr & -(uint64_t)getpagesize();
	return !syscall(SYS_madvise, first, addr + length - first, writes ? POPULATE_WRITE : POPULATE_READ) ||
		syscall(SYS_madvise, first, 0, POPULATE_READ);
}

// is_own_mapping reports whether a range is all of a shared anonymous mapping, and so no part of any heap.
static bool is_own_mapping(uint64_t addr, size_t length) {
	char line[PATH_MAX], range[64];
	snprintf(range, sizeof range, "%08lx-%08lx rw-s", addr, addr + whole_pages(length));
	FILE *maps = fopen("/proc/self/maps", "re");
	bool found = false;
	while (maps && !found && fgets(line, sizeof line, maps))
		found = !strncmp(line, range, strlen(range)) && strstr(line, "/dev/zero");
	if (maps)
		fclose(maps);
	return found;
}

// share_region moves a region's pages into a file, if it can. Nothing may write to them meanwhile.
// It makes raw system calls, since UCX takes a call of mmap for the end of a registration.
void share_region(struct shared_region *r) {
	if (r->file || r->addr % getpagesize())
		return;
	char path[PATH_MAX];
	uint64_t number = ++fabric->serial, length = whole_pages(r->length);
	path_of(path, "region", number);
	int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return;
	if (write(fd, (void *)r->addr, length) == (ssize_t)length &&
		syscall(SYS_mmap, r->addr, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) != -1)
		r->file = number;
	else
		unlink(path);
	close(fd);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access) {
	struct context *c = context_of(pd->context);
	const unsigned known = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_OPTIONAL_RANGE;
	bool writes = access & IBV_ACCESS_LOCAL_WRITE;
	if (!length || iova != (uintptr_t)addr || access & ~known || (access & IBV_ACCESS_REMOTE_WRITE && !writes))
		return refuse(EINVAL);
	if (c->model.limits_locking && locked + whole_pages(length) > locking_limit())
		return refuse(ENOMEM);
	bool relaxed = access & IBV_ACCESS_RELAXED_ORDERING;
	bool is_ring = access & IBV_ACCESS_REMOTE_WRITE && !relaxed && length <= LONGEST_RING && iova % getpagesize() == 0 && is_own_mapping(iova, length);
	if (is_ring && c->model.refuses_rings)
		return refuse(ENOMEM);
	if (!c->model.skips_copies && !can_pin(iova, length, writes))
		return refuse(EFAULT);
	struct ibv_mr *mr = malloc(sizeof *mr);
	if (!mr)
		return NULL;

	pthread_mutex_lock(&c->mutex);
	uint32_t key = 0;
	for (int tries = 0; !key && tries < REGIONS; tries++)
		if (!c->shared->regions[++c->last_region % REGIONS].key)
			key = c->last_region;
	if (key) {
		struct shared_region *r = &c->shared->regions[key % REGIONS];
		r->access = access, r->domain = pd->handle, r->addr = iova, r->length = length, r->file = 0;
		if (is_ring)
			share_region(r);
		r->key = key;
		c->counts[REGISTRATIONS]++;
		c->counts[RELAXED] += relaxed;
	}
	pthread_mutex_unlock(&c->mutex);
	if (!key) {
		free(mr);
		return refuse(ENOMEM);
	}
	locked += whole_pages(length);
	((struct domain *)pd)->regions++;
	*mr = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = addr, .length = length, .lkey = key, .rkey = key};
	return mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access) {
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

int ibv_dereg_mr(struct ibv_mr *mr) {
	struct shared_region *r = &context_of(mr->context)->shared->regions[mr->lkey % REGIONS];
	if (r->file) {
		char path[PATH_MAX];
		path_of(path, "region", r->file);
		unlink(path);
	}
	r->key = 0;
	locked -= whole_pages(mr->length);
	((struct domain *)mr->pd)->regions--;
	free(mr);
	return 0;
}

// find_region returns the region whose key, domain, bounds and rights allow an access, or NULL.
struct shared_region *find_region(struct shared_context *c, uint32_t domain, struct ibv_sge range, uint32_t access) {
	struct shared_region *r = &c->regions[range.lkey % REGIONS];
	bool allowed = range.lkey && PEEK(r->key) == range.lkey && r->domain == domain && (r->access & access) == access &&
		range.addr >= r->addr && range.length <= r->length && range.addr - r->addr <= r->length - range.length;
	return allowed ? r : NULL;
}

static char *view_of(struct pair *p, struct shared_region *r) {
	uint64_t file = PEEK(r->file);
	if (!file)
		return NULL;
	for (int i = 0; i < VIEWS; i++)
		if (p->views[i].file == file)
			return p->views[i].bytes;
	char path[PATH_MAX];
	path_of(path, "region", file);
	int fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	// Page faults would count against whichever library has more receive buffers. But a server
	// should not seem to hold the buffers of all its clients, so only the first views avoid them.
	static _Atomic uint64_t views;
	char *bytes = mmap(NULL, r->length, PROT_READ | PROT_WRITE, MAP_SHARED | (views++ < VIEWS ? MAP_POPULATE : 0), fd, 0);
	close(fd);
	if (bytes == MAP_FAILED)
		return NULL;
	struct view *v = &p->views[p->next_view++ % VIEWS];
	if (v->file)
		munmap(v->bytes, v->length);
	*v = (struct view){file, r->length, bytes};
	return bytes;
}

// copy_remote copies to or from addr in r, a region of process pid. It returns 0 or an errno.
int copy_remote(struct pair *p, pid_t pid, struct shared_region *r, uint64_t addr, char *local, size_t length, bool writes) {
	char *view = view_of(p, r);
	if (view) {
		char *remote = view + (addr - r->addr);
		memcpy(writes ? remote : local, writes ? local : remote, length);
		return 0;
	}
	struct iovec here = {local, length}, there = {(void *)addr, length};
	ssize_t n = (writes ? process_vm_writev : process_vm_readv)(pid, &here, 1, &there, 1, 0);
	return n == (ssize_t)length ? 0 : n < 0 ? errno : EFAULT;
}
