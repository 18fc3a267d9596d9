// What UCX needs beyond the verbs that tryst uses. It is given this library by LD_PRELOAD.
#include "adapter.h"

// UCX passes over a device whose file in /dev it cannot use.
static const char *device_file(const char *path) {
	static const char ours[] = "/dev/infiniband/softverbs";
	return strncmp(path, ours, sizeof ours - 1) ? path : "/dev/null";
}

int stat(const char *path, struct stat *out) { return fstatat(AT_FDCWD, device_file(path), out, 0); }
int access(const char *path, int mode) { return faccessat(AT_FDCWD, device_file(path), mode, 0); }

// Programs that were built for glibc before 2.33 call this in place of stat.
int __xstat(int version, const char *path, struct stat *out) {
	(void)version;
	return stat(path, out);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *a) {
	(void)a;
	struct ibv_ah *ah = malloc(sizeof *ah);
	if (ah)
		*ah = (struct ibv_ah){.context = pd->context, .pd = pd};
	return ah;
}

int ibv_destroy_ah(struct ibv_ah *ah) {
	free(ah);
	return 0;
}

// The real library would take the adapter's objects for its own, so these verbs must not reach it.
// Their arguments do not matter, and the names of the functions avoid the header's prototypes.
#define ANSWER(type, verb, result) \
	type answer_##verb(void) __asm__(#verb); \
	type answer_##verb(void) { return result; }

ANSWER(int, ibv_fork_init, 0)
ANSWER(int, ibv_get_device_index, -1)
ANSWER(int, ibv_query_ece, EOPNOTSUPP)
ANSWER(int, ibv_set_ece, EOPNOTSUPP)
ANSWER(int, ibv_query_port_speed, errno = EOPNOTSUPP)
ANSWER(void *, ibv_reg_dmabuf_mr, refuse(EOPNOTSUPP))
ANSWER(bool, mlx5dv_is_supported, false)
ANSWER(void *, mlx5dv_open_device, refuse(EOPNOTSUPP))
