// A stand-in for libibverbs with one InfiniBand device, which Soft-RoCE cannot be.
// It is built against the real header, refuses what the manual pages forbid, and
// writes what it was asked to the file TRANSCRIPT. It moves no data.
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define LENGTH(array) (sizeof array / sizeof *array)
#define SAY(...) do { FILE *f = fopen(TRANSCRIPT, "a"); fprintf(f, __VA_ARGS__); fclose(f); } while (0)

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused) {
	for (; wr; wr = wr->next)
		SAY("post id=%d buffers=%d inline=%d signaled=%d immediate=%#x\n", (int)wr->wr_id, wr->num_sge,
			!!(wr->send_flags & IBV_SEND_INLINE), !!(wr->send_flags & IBV_SEND_SIGNALED), be32toh(wr->imm_data));
	return 0;
}

static struct ibv_device device = {.name = "ib0", .transport_type = IBV_TRANSPORT_IB}, *devices[] = {&device, NULL};
static struct ibv_context context = {.ops.post_send = post_send};
static struct ibv_pd domain;
static struct ibv_comp_channel channel;
static struct ibv_cq completions;
static struct ibv_srq receives;
static struct ibv_qp pair = {.context = &context, .qp_num = 77};
static const uint16_t partitions[] = {0xffff, 0, 0x8001};

struct ibv_device **ibv_get_device_list(int *count) { *count = 1; return devices; }
void ibv_free_device_list(struct ibv_device **list) {}
struct ibv_context *ibv_open_device(struct ibv_device *d) { context.async_fd = eventfd(0, 0); return &context; }
int ibv_close_device(struct ibv_context *c) { return close(c->async_fd); }
struct ibv_pd *ibv_alloc_pd(struct ibv_context *c) { return &domain; }
int ibv_dealloc_pd(struct ibv_pd *pd) { return 0; }
struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *c) { channel.fd = eventfd(0, 0); return &channel; }
int ibv_destroy_comp_channel(struct ibv_comp_channel *ch) { return close(ch->fd); }
struct ibv_cq *ibv_create_cq(struct ibv_context *c, int n, void *user, struct ibv_comp_channel *ch, int vector) { return &completions; }
int ibv_destroy_cq(struct ibv_cq *cq) { return 0; }
struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *a) { return &receives; }
int ibv_destroy_srq(struct ibv_srq *srq) { return 0; }
int ibv_destroy_qp(struct ibv_qp *qp) { return 0; }
const char *ibv_event_type_str(enum ibv_event_type type) { return ""; }

int ibv_query_device(struct ibv_context *c, struct ibv_device_attr *a) {
	*a = (struct ibv_device_attr){.phys_port_cnt = 2, .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 8};
	return 0;
}

// Port 2 is a virtual function's, which awaits the subnet manager.
int (ibv_query_port)(struct ibv_context *c, uint8_t port, struct _compat_ibv_port_attr *out) {
	struct ibv_port_attr *a = (struct ibv_port_attr *)out;
	a->link_layer = IBV_LINK_LAYER_INFINIBAND;
	a->state = port == 1 ? IBV_PORT_ACTIVE : IBV_PORT_INIT;
	a->flags = port == 1 ? 0 : IBV_QPF_GRH_REQUIRED;
	a->lid = 0x1200 + port;
	a->max_mtu = IBV_MTU_4096;
	a->active_mtu = IBV_MTU_2048;
	a->max_msg_sz = 1u << 31;
	a->gid_tbl_len = 1024;
	a->pkey_tbl_len = LENGTH(partitions);
	return 0;
}

int ibv_query_pkey(struct ibv_context *c, uint8_t port, int index, __be16 *key) {
	*key = htobe16(partitions[index]);
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *c, struct ibv_gid_entry *entries, size_t room, uint32_t flags, size_t size) {
	if (room * size > UINT16_MAX) // the most that one attribute of an ioctl holds
		return -EINVAL;
	*entries = (struct ibv_gid_entry){.gid.raw = {0xfe, 0x80, [15] = 9}, .gid_index = 3, .port_num = 2, .gid_type = IBV_GID_TYPE_IB};
	return 1;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *a) {
	if (a->cap.max_inline_data > 92 || a->qp_type != IBV_QPT_RC || a->sq_sig_all) {
		errno = EINVAL;
		return NULL;
	}
	a->cap.max_inline_data = 92;
	pair.state = IBV_QPS_RESET;
	return &pair;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *a, int mask) {
	static const int required[] = {
		[IBV_QPS_INIT] = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
	};
	if (a->qp_state != qp->state + 1 || a->qp_state > IBV_QPS_RTS || required[a->qp_state] & ~mask)
		return EINVAL;
	qp->state = a->qp_state;
	struct ibv_ah_attr *to = &a->ah_attr;
	if (mask & IBV_QP_PKEY_INDEX)
		SAY("partition index=%d\n", a->pkey_index);
	if (mask & IBV_QP_PORT)
		SAY("port %d\n", a->port_num);
	if (mask & IBV_QP_AV)
		SAY("route port=%d lid=%#x level=%d pair=%d mtu=%d\n", to->port_num, to->dlid, to->sl, a->dest_qp_num, 128 << a->path_mtu);
	if (mask & IBV_QP_AV && to->is_global)
		SAY("global from=%d to=%d class=%d hops=%d\n", to->grh.sgid_index, to->grh.dgid.raw[15], to->grh.traffic_class, to->grh.hop_limit);
	if (mask & IBV_QP_RQ_PSN)
		SAY("receive psn=%d reads=%d\n", a->rq_psn, a->max_dest_rd_atomic);
	if (mask & IBV_QP_SQ_PSN)
		SAY("send psn=%d reads=%d timeout=%d retries=%d\n", a->sq_psn, a->max_rd_atomic, a->timeout, a->retry_cnt);
	return 0;
}

int ibv_get_async_event(struct ibv_context *c, struct ibv_async_event *e) {
	static const struct ibv_async_event events[] = {
		{{.port_num = 2}, IBV_EVENT_PORT_ERR},
		{{.port_num = 1}, IBV_EVENT_PORT_ACTIVE},
		{{.port_num = 1}, IBV_EVENT_SM_CHANGE},
		{{.qp = &pair}, IBV_EVENT_QP_FATAL},
		{{.qp = &pair}, IBV_EVENT_QP_LAST_WQE_REACHED},
		{{.cq = &completions}, IBV_EVENT_CQ_ERR},
		{{.srq = &receives}, IBV_EVENT_SRQ_ERR},
		{{0}, IBV_EVENT_DEVICE_FATAL},
	};
	static size_t next;
	if (next == LENGTH(events))
		return -1;
	*e = events[next++];
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *e) { SAY("acknowledged\n"); }

#define UNUSED(name) \
	void unused_##name(void) __asm__("ibv_" #name); \
	void unused_##name(void) { abort(); }
UNUSED(reg_mr) UNUSED(dereg_mr) UNUSED(get_cq_event) UNUSED(ack_cq_events) UNUSED(wc_status_str)
