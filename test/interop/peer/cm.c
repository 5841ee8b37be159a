/* The rdma_cm commands. All ids share one event channel. */
#include "peer.h"

#include <rdma/rdma_cma.h>
#include <string.h>

enum { RESOLVE_TIMEOUT_MS = 5000 };

static struct rdma_event_channel *channel;

static struct rdma_cm_id *create_id(void)
{
	struct rdma_cm_id *id;

	if (!channel)
		channel = NONNULL(rdma_create_event_channel());
	CHECK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

/* From address= and port=. */
static struct sockaddr_storage socket_address(void)
{
	struct sockaddr_storage address = { 0 };
	struct rdma_addrinfo *found, hints = { .ai_flags = RAI_NUMERICHOST | RAI_NOROUTE };

	CHECK(rdma_getaddrinfo(text("address"), text("port"), &hints, &found));
	memcpy(&address, found->ai_dst_addr, found->ai_dst_len);
	rdma_freeaddrinfo(found);
	return address;
}

static void expect_event(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	CHECK(rdma_get_cm_event(channel, &event));
	if (event->event != type)
		fail(rdma_event_str(event->event));
	CHECK(rdma_ack_cm_event(event));
}

/* cm_listen address= port= */
static void cm_listen(void)
{
	struct sockaddr_storage address = socket_address();
	struct rdma_cm_id *id = create_id();

	CHECK(rdma_bind_addr(id, (struct sockaddr *)&address));
	CHECK(rdma_listen(id, 1));
}

/* cm_connect address= port= private_data=: sends the request. cm_event gives the outcome. */
static void cm_connect(void)
{
	struct sockaddr_storage address = socket_address();
	struct rdma_cm_id *id = create_id();
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { .max_send_wr = 1, .max_recv_wr = 1 } };
	const char *data = text("private_data");
	struct rdma_conn_param param = { .private_data = data, .private_data_len = strlen(data) };

	CHECK(rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, RESOLVE_TIMEOUT_MS));
	expect_event(RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(rdma_resolve_route(id, RESOLVE_TIMEOUT_MS));
	expect_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
	CHECK(rdma_create_qp(id, NULL, &attr));
	CHECK(rdma_connect(id, &param));
}

/* cm_event: waits for one event. The handle is that of its id. */
static void cm_event(void)
{
	struct rdma_cm_event *event;

	CHECK(rdma_get_cm_event(channel, &event));
	reply_handle(event->id);
	reply("event", event->event);
	reply("status", event->status);
	reply_hex("private_data", event->param.conn.private_data, event->param.conn.private_data_len);
	CHECK(rdma_ack_cm_event(event));
}

/* cm_reject id= private_data= */
static void cm_reject(void)
{
	const char *data = text("private_data");

	CHECK(rdma_reject(object("id"), data, strlen(data)));
}

const struct command cm_commands[] = {
	{ "cm_listen", cm_listen },
	{ "cm_connect", cm_connect },
	{ "cm_event", cm_event },
	{ "cm_reject", cm_reject },
	{ 0 },
};
