/* The verbs commands. All objects share one PD and one CQ. */
#include "peer.h"

#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PORT = 1, QUEUE_DEPTH = 64, MAX_RD_ATOMIC = 16, POLL_INTERVAL_US = 1000 };

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

void open_device(const char *name)
{
	struct ibv_device **devices = NONNULL(ibv_get_device_list(NULL));
	struct ibv_device **device = devices;

	while (*device && strcmp(ibv_get_device_name(*device), name) != 0)
		device++;
	context = NONNULL(ibv_open_device(NONNULL(*device)));
	pd = NONNULL(ibv_alloc_pd(context));
	cq = NONNULL(ibv_create_cq(context, 4 * QUEUE_DEPTH, NULL, NULL, 0));
	ibv_free_device_list(devices);
}

/* reg_mr path= length= access=: registers a copy of the file. */
static void reg_mr(void)
{
	size_t length = number("length");
	void *bytes = NONNULL(malloc(length));
	FILE *file = NONNULL(fopen(text("path"), "r"));

	CHECK(length - fread(bytes, 1, length, file));
	CHECK(fclose(file));

	struct ibv_mr *mr = NONNULL(ibv_reg_mr(pd, bytes, length, number("access")));
	reply_handle(mr);
	reply("address", (uintptr_t)bytes);
	reply("rkey", mr->rkey);
}

/* save_mr mr= path=: writes the region's bytes to the file. */
static void save_mr(void)
{
	struct ibv_mr *mr = object("mr");
	FILE *file = NONNULL(fopen(text("path"), "w"));

	CHECK(mr->length - fwrite(mr->addr, 1, mr->length, file));
	CHECK(fclose(file));
}

/* create_qp type= */
static void create_qp(void)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = number("type"),
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = QUEUE_DEPTH, .max_recv_wr = QUEUE_DEPTH, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};
	struct ibv_qp *qp = NONNULL(ibv_create_qp(pd, &attr));

	reply_handle(qp);
	reply("qp_num", qp->qp_num);
}

/* From gid= (written as an IPv6 address) and gid_index=. */
static struct ibv_ah_attr route(void)
{
	struct ibv_ah_attr attr = {
		.is_global = 1,
		.port_num = PORT,
		.grh = { .sgid_index = number("gid_index"), .hop_limit = 64 },
	};

	CHECK(inet_pton(AF_INET6, text("gid"), &attr.grh.dgid) - 1);
	return attr;
}

static void modify_qp(struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	CHECK(ibv_modify_qp(object("qp"), attr, IBV_QP_STATE | mask));
}

/* connect_rc qp= gid= gid_index= dest_qp_num= rq_psn= sq_psn= path_mtu= timeout= rnr_retry= min_rnr_timer= */
static void connect_rc(void)
{
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
		.ah_attr = route(),
		.dest_qp_num = number("dest_qp_num"),
		.rq_psn = number("rq_psn"),
		.sq_psn = number("sq_psn"),
		.path_mtu = number("path_mtu"),
		.timeout = number("timeout"),
		.retry_cnt = 7,
		.rnr_retry = number("rnr_retry"),
		.min_rnr_timer = number("min_rnr_timer"),
		.max_rd_atomic = MAX_RD_ATOMIC,
		.max_dest_rd_atomic = MAX_RD_ATOMIC,
	};

	modify_qp(&attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	modify_qp(&attr, IBV_QPS_RTR,
		  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
			  IBV_QP_MIN_RNR_TIMER);
	modify_qp(&attr, IBV_QPS_RTS,
		  IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

/* Fills sge from [mr= offset= length=], and returns how many SGEs the request has. */
static int local_memory(struct ibv_sge *sge)
{
	struct ibv_mr *mr = object_or_null("mr");

	if (!mr)
		return 0;
	*sge = (struct ibv_sge){ (uintptr_t)mr->addr + number("offset"), number("length"), mr->lkey };
	return 1;
}

/* post_recv qp= [mr= offset= length=] */
static void post_recv(void)
{
	struct ibv_sge sge;
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = local_memory(&sge) };

	CHECK(ibv_post_recv(object("qp"), &wr, &bad));
}

/* post_send qp= opcode= [mr= offset= length=] [immediate=] [address= rkey=] [compare_add= swap=] */
static void post_send(void)
{
	struct ibv_sge sge;
	struct ibv_send_wr *bad, wr = {
		.opcode = number("opcode"),
		.sg_list = &sge,
		.num_sge = local_memory(&sge),
		.imm_data = htonl(number_or("immediate", 0)),
	};

	switch (wr.opcode) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_RDMA_READ:
		wr.wr.rdma.remote_addr = number("address");
		wr.wr.rdma.rkey = number("rkey");
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		wr.wr.atomic.remote_addr = number("address");
		wr.wr.atomic.rkey = number("rkey");
		wr.wr.atomic.compare_add = number("compare_add");
		wr.wr.atomic.swap = number_or("swap", 0);
		break;
	default:
		break;
	}
	CHECK(ibv_post_send(object("qp"), &wr, &bad));
}

/* poll_cq: waits for one completion. */
static void poll_cq(void)
{
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(cq, 1, &wc)) == 0)
		usleep(POLL_INTERVAL_US);
	if (count < 0)
		fail("ibv_poll_cq");
	reply("status", wc.status);
	if (wc.status != IBV_WC_SUCCESS)
		return;
	reply("opcode", wc.opcode);
	reply("byte_len", wc.byte_len);
	if (wc.wc_flags & IBV_WC_WITH_IMM)
		reply("immediate", ntohl(wc.imm_data));
}

const struct command verbs_commands[] = {
	{ "reg_mr", reg_mr },
	{ "save_mr", save_mr },
	{ "create_qp", create_qp },
	{ "connect_rc", connect_rc },
	{ "post_recv", post_recv },
	{ "post_send", post_send },
	{ "poll_cq", poll_cq },
	{ 0 },
};
