// The part of libibverbs' binary interface that tryst uses, so that building
// needs no RDMA headers. Each tv_NAME stands for ibv_NAME, and TV_NAME for IBV_NAME.
//
// abi_test.go reads this file and checks all of it against the real header, so
// keep to one declaration a line. Fields named unused* are padding; a comment
// "= path" gives a field's real name; "prefix" marks a struct that the library
// allocates and whose tail is left out.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
	TV_TRANSPORT_IWARP = 1,
	TV_PORT_ACTIVE = 4,
	TV_LINK_LAYER_ETHERNET = 2,
	TV_QPF_GRH_REQUIRED = 1,
	TV_GID_TYPE_ROCE_V2 = 2,
	TV_MTU_256 = 1,
	TV_MTU_4096 = 5,

	TV_ACCESS_LOCAL_WRITE = 1,
	TV_ACCESS_REMOTE_WRITE = 2,
	TV_ACCESS_REMOTE_READ = 4,
	TV_ACCESS_RELAXED_ORDERING = 1 << 20,

	TV_QPT_RC = 2,
	TV_QPS_INIT = 1,
	TV_QPS_RTR = 2,
	TV_QPS_RTS = 3,
	TV_QPS_ERR = 6,

	TV_QP_STATE = 1 << 0,
	TV_QP_ACCESS_FLAGS = 1 << 3,
	TV_QP_PKEY_INDEX = 1 << 4,
	TV_QP_PORT = 1 << 5,
	TV_QP_AV = 1 << 7,
	TV_QP_PATH_MTU = 1 << 8,
	TV_QP_TIMEOUT = 1 << 9,
	TV_QP_RETRY_CNT = 1 << 10,
	TV_QP_RNR_RETRY = 1 << 11,
	TV_QP_RQ_PSN = 1 << 12,
	TV_QP_MAX_QP_RD_ATOMIC = 1 << 13,
	TV_QP_MIN_RNR_TIMER = 1 << 15,
	TV_QP_SQ_PSN = 1 << 16,
	TV_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
	TV_QP_DEST_QPN = 1 << 20,

	TV_WR_RDMA_WRITE = 0,
	TV_WR_SEND = 2,
	TV_WR_RDMA_READ = 4,
	TV_SEND_SIGNALED = 2,
	TV_SEND_INLINE = 8,

	TV_EVENT_CQ_ERR = 0,
	TV_EVENT_QP_FATAL = 1,
	TV_EVENT_QP_REQ_ERR = 2,
	TV_EVENT_QP_ACCESS_ERR = 3,
	TV_EVENT_DEVICE_FATAL = 8,
	TV_EVENT_PORT_ACTIVE = 9,
	TV_EVENT_PORT_ERR = 10,
	TV_EVENT_SRQ_ERR = 14,
	TV_EVENT_QP_LAST_WQE_REACHED = 16,
};

struct tv_device { // prefix
	void *unused_ops[2];
	int unused_node_type;
	int transport_type;
	char name[64];
};

struct tv_context { // prefix
	void *unused_0[12];
	void *poll_cq; // = ops.poll_cq
	void *req_notify_cq; // = ops.req_notify_cq
	void *unused_1[7];
	void *post_srq_recv; // = ops.post_srq_recv
	void *unused_2[4];
	void *post_send; // = ops.post_send
	void *unused_3[6];
	int cmd_fd;
	int async_fd;
};

struct tv_comp_channel { // prefix
	struct tv_context *context;
	int fd;
};

struct tv_cq { // prefix
	struct tv_context *context;
};

struct tv_srq { // prefix
	struct tv_context *context;
};

struct tv_qp { // prefix
	struct tv_context *context;
	void *unused_0[5];
	uint32_t unused_handle;
	uint32_t qp_num;
};

struct tv_mr { // prefix
	void *unused_0[4];
	uint32_t unused_handle;
	uint32_t lkey;
	uint32_t rkey;
};

struct tv_device_attr {
	uint64_t unused_0[14];
	int max_qp_wr;
	int unused_1[4];
	int max_cqe;
	int unused_2[2];
	int max_qp_rd_atom;
	int unused_3[2];
	int max_qp_init_rd_atom;
	int unused_4[14];
	int max_srq_wr;
	int unused_5;
	uint8_t unused_6[3];
	uint8_t phys_port_cnt;
};

struct tv_port_attr {
	int state;
	int unused_max_mtu;
	int active_mtu;
	int gid_tbl_len;
	uint32_t unused_cap_flags;
	uint32_t max_msg_sz;
	uint32_t unused_0[2];
	uint16_t pkey_tbl_len;
	uint16_t lid;
	uint8_t unused_1[10];
	uint8_t link_layer;
	uint8_t flags;
	uint16_t unused_2;
};

struct tv_gid_entry {
	_Alignas(8) uint8_t gid[16];
	uint32_t gid_index;
	uint32_t port_num;
	uint32_t gid_type;
	uint32_t unused_ifindex;
};

struct tv_async_event {
	struct tv_qp *qp; // = element.qp
	int event_type;
};

struct tv_srq_init_attr {
	void *unused_context;
	uint32_t max_wr; // = attr.max_wr
	uint32_t max_sge; // = attr.max_sge
	uint32_t unused_limit;
};

struct tv_qp_init_attr {
	void *unused_context;
	struct tv_cq *send_cq;
	struct tv_cq *recv_cq;
	struct tv_srq *srq;
	uint32_t max_send_wr; // = cap.max_send_wr
	uint32_t unused_max_recv_wr;
	uint32_t max_send_sge; // = cap.max_send_sge
	uint32_t unused_max_recv_sge;
	uint32_t max_inline_data; // = cap.max_inline_data
	int qp_type;
	int unused_sig_all;
};

struct tv_ah_attr {
	_Alignas(8) uint8_t dgid[16]; // = grh.dgid
	uint32_t unused_flow_label;
	uint8_t sgid_index; // = grh.sgid_index
	uint8_t hop_limit; // = grh.hop_limit
	uint8_t traffic_class; // = grh.traffic_class
	uint8_t unused_0;
	uint16_t dlid;
	uint8_t sl;
	uint8_t unused_1[2];
	uint8_t is_global;
	uint8_t port_num;
};

struct tv_qp_attr {
	int qp_state;
	int unused_cur_state;
	int path_mtu;
	int unused_0[2];
	uint32_t rq_psn;
	uint32_t sq_psn;
	uint32_t dest_qp_num;
	uint32_t qp_access_flags;
	uint32_t unused_cap[5];
	struct tv_ah_attr ah_attr;
	struct tv_ah_attr unused_alt_ah_attr;
	uint16_t pkey_index;
	uint8_t unused_1[4];
	uint8_t max_rd_atomic;
	uint8_t max_dest_rd_atomic;
	uint8_t min_rnr_timer;
	uint8_t port_num;
	uint8_t timeout;
	uint8_t retry_cnt;
	uint8_t rnr_retry;
	uint8_t unused_2[2];
	uint32_t unused_rate_limit;
};

struct tv_sge {
	uint64_t addr;
	uint32_t length;
	uint32_t lkey;
};

struct tv_send_wr {
	uint64_t wr_id;
	struct tv_send_wr *next;
	struct tv_sge *sg_list;
	int num_sge;
	int opcode;
	uint32_t send_flags;
	uint32_t unused_imm_data;
	uint64_t remote_addr; // = wr.rdma.remote_addr
	uint32_t rkey; // = wr.rdma.rkey
	uint64_t unused_0[9];
};

struct tv_recv_wr {
	uint64_t wr_id;
	struct tv_recv_wr *next;
	struct tv_sge *sg_list;
	int num_sge;
};

struct tv_wc {
	uint64_t wr_id;
	int status;
	uint32_t unused_0[2];
	uint32_t byte_len;
	uint32_t unused_imm_data;
	uint32_t qp_num;
	uint32_t unused_1[4];
};
