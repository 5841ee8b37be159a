/* The commands that post work requests and take their completions. */
#include "peer.h"

#include <arpa/inet.h>
#include <unistd.h>

enum { POLL_INTERVAL_US = 1000 };

/* rxe passes on the kernel's IB_WC_WITH_INVALIDATE, which is not the bit that verbs.h calls IBV_WC_WITH_INV. */
enum { RXE_WC_WITH_INV = 1 << 2 };

struct ibv_wc last_completion;

/* Fills sge from [mr= offset= length=], and returns how many SGEs the request has. */
static int local_memory(struct ibv_sge *sge)
{
	struct ibv_mr *mr = object_or_null("mr");

	if (!mr)
		return 0;
	*sge = (struct ibv_sge){ (uintptr_t)mr->addr + number("offset"), number("length"), mr->lkey };
	return 1;
}

/* post_recv qp=|srq= [mr= offset= length=] */
static void post_recv(void)
{
	struct ibv_sge sge;
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = local_memory(&sge) };
	struct ibv_srq *srq = object_or_null("srq");

	CHECK(srq ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(object("qp"), &wr, &bad));
}

/*
 * post_send qp= opcode= [mr= offset= length=] [immediate=] [address= rkey=] [compare_add= swap=]
 *           [ah= dest_qp_num= qkey=]
 */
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
	case IBV_WR_SEND_WITH_INV:
	case IBV_WR_LOCAL_INV:
		wr.invalidate_rkey = number("rkey");
		break;
	default:
		wr.wr.ud.ah = object_or_null("ah");
		wr.wr.ud.remote_qpn = number_or("dest_qp_num", 0);
		wr.wr.ud.remote_qkey = number_or("qkey", 0);
		break;
	}
	CHECK(ibv_post_send(object("qp"), &wr, &bad));
}

/* bind_mw qp= mw= mr= offset= length= access= */
static void bind_mw(void)
{
	struct ibv_mw *mw = object("mw");
	struct ibv_mr *mr = object("mr");
	struct ibv_mw_bind_info info = { mr, (uintptr_t)mr->addr + number("offset"), number("length"), number("access") };

	if (mw->type == IBV_MW_TYPE_1) {
		CHECK(ibv_bind_mw(object("qp"), mw, &(struct ibv_mw_bind){ .bind_info = info }));
	} else {
		struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_BIND_MW, .bind_mw = { mw, ibv_inc_rkey(mw->rkey), info } };

		CHECK(ibv_post_send(object("qp"), &wr, &bad));
		mw->rkey = wr.bind_mw.rkey;
	}
	reply("address", info.addr);
	reply("rkey", mw->rkey);
}

/* atomic_write qp= address= rkey= value=: the QP must have been created with send_ops=. */
static void atomic_write(void)
{
	struct ibv_qp_ex *qp = NONNULL(ibv_qp_to_qp_ex(object("qp")));
	uint64_t value = number("value");

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_atomic_write(qp, number("rkey"), number("address"), &value);
	CHECK(ibv_wr_complete(qp));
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
	last_completion = wc;
	reply("status", wc.status);
	if (wc.status != IBV_WC_SUCCESS)
		return;
	reply("opcode", wc.opcode);
	reply("qp_num", wc.qp_num);
	reply("byte_len", wc.byte_len);
	if (wc.wc_flags & IBV_WC_WITH_IMM)
		reply("immediate", ntohl(wc.imm_data));
	if (wc.wc_flags & (IBV_WC_WITH_INV | RXE_WC_WITH_INV))
		reply("invalidated_rkey", wc.invalidated_rkey);
	/* rxe sets IBV_WC_GRH on every receive, but names a source only for datagrams. */
	if (wc.wc_flags & IBV_WC_GRH && wc.src_qp)
		reply("src_qp", wc.src_qp);
}

const struct command request_commands[] = {
	{ "post_recv", post_recv },
	{ "post_send", post_send },
	{ "bind_mw", bind_mw },
	{ "atomic_write", atomic_write },
	{ "poll_cq", poll_cq },
	{ 0 },
};
