/* The commands that make verbs objects. All objects share one PD and one CQ. */
#include "peer.h"

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PORT = 1, QUEUE_DEPTH = 64, MAX_RD_ATOMIC = 16 };

static struct ibv_context *context;
static struct ibv_pd *pd;
struct ibv_cq *cq;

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

/* create_qp type= [srq=] [send_ops=] */
static void create_qp(void)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = number("type"),
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = QUEUE_DEPTH, .max_recv_wr = QUEUE_DEPTH, .max_send_sge = 1, .max_recv_sge = 1 },
		.srq = object_or_null("srq"),
		.sq_sig_all = 1,
		.pd = pd,
		.send_ops_flags = number_or("send_ops", 0),
		.comp_mask = IBV_QP_INIT_ATTR_PD | (number_or("send_ops", 0) ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
	};
	struct ibv_qp *qp = NONNULL(ibv_create_qp_ex(context, &attr));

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

/* connect qp= access= gid= gid_index= dest_qp_num= rq_psn= sq_psn= path_mtu= timeout= rnr_retry= min_rnr_timer= */
static void connect_qp(void)
{
	bool reliable = ((struct ibv_qp *)object("qp"))->qp_type == IBV_QPT_RC;
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = number("access"),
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
		  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			  (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
	modify_qp(&attr, IBV_QPS_RTS,
		  IBV_QP_SQ_PSN |
			  (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0));
}

/* activate_ud qp= qkey= */
static void activate_ud(void)
{
	struct ibv_qp_attr attr = { .port_num = PORT, .qkey = number("qkey") };

	modify_qp(&attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	modify_qp(&attr, IBV_QPS_RTR, 0);
	modify_qp(&attr, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

/* create_ah gid= gid_index= */
static void create_ah(void)
{
	struct ibv_ah_attr attr = route();

	reply_handle(NONNULL(ibv_create_ah(pd, &attr)));
}

/* create_ah_from_wc mr=: for the last completion, whose GRH is at the start of the region. */
static void create_ah_from_wc(void)
{
	struct ibv_mr *mr = object("mr");

	reply_handle(NONNULL(ibv_create_ah_from_wc(pd, &last_completion, mr->addr, PORT)));
}

/* create_srq */
static void create_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = QUEUE_DEPTH, .max_sge = 1 } };

	reply_handle(NONNULL(ibv_create_srq(pd, &attr)));
}

/* alloc_mw type= */
static void alloc_mw(void)
{
	reply_handle(NONNULL(ibv_alloc_mw(pd, number("type"))));
}

const struct command verbs_commands[] = {
	{ "reg_mr", reg_mr },
	{ "save_mr", save_mr },
	{ "create_qp", create_qp },
	{ "connect", connect_qp },
	{ "activate_ud", activate_ud },
	{ "create_ah", create_ah },
	{ "create_ah_from_wc", create_ah_from_wc },
	{ "create_srq", create_srq },
	{ "alloc_mw", alloc_mw },
	{ 0 },
};
