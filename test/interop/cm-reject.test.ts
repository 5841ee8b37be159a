import { describe, expect, test } from "vitest";
import { connect, listen } from "../../src/index.js";
import { startCapture } from "./support/capture.js";
import { NETWORKS } from "./support/lab.js";
import { openOurSide } from "./support/our-side.js";
import { startPeer } from "./support/peer.js";

const RDMA_CM_EVENT = { connectRequest: "4", rejected: "8" };
const REASON = { invalidServiceId: 8, consumer: 28 };
const PORT = 7471;

/** Both are as long as private data can be. */
const QUESTION = "may-I?".padEnd(56, "q");
const ANSWER = "no".padEnd(148, "a");

const hex = (text: string) => Buffer.from(text).toString("hex");
const urlOf = (address: string, port = PORT) => `roce://${address.includes(":") ? `[${address}]` : address}:${port}`;

describe.each(NETWORKS)("over $family", (network) => {
  test("Linux's rejection reaches us with its private data", async () => {
    const call = startPeer();
    await call("cm_listen", { address: network.linux, port: PORT });
    const outcome = connect(urlOf(network.linux), { privateData: Buffer.from(QUESTION) }).catch((error) => error);
    const request = await call("cm_event");
    expect(request).toMatchObject({ event: RDMA_CM_EVENT.connectRequest, private_data: hex(QUESTION) });
    await call("cm_reject", { id: request.handle, private_data: ANSWER });
    const error = await outcome;
    expect(error).toMatchObject({ code: "ERR_RDMA_REJECTED", reason: REASON.consumer });
    expect(Buffer.from(error.privateData).toString()).toBe(ANSWER);
  });

  test("our rejection reaches Linux with its private data, in a packet that tshark accepts", async () => {
    const capture = await startCapture();
    const call = startPeer();
    await using listener = await listen(urlOf(network.ours));
    await call("cm_connect", { address: network.ours, port: PORT, private_data: QUESTION });
    const { value: request } = await listener[Symbol.asyncIterator]().next();
    expect(Buffer.from(request.privateData).toString()).toBe(QUESTION);
    request.reject(Buffer.from(ANSWER));
    const rejection = { event: RDMA_CM_EVENT.rejected, status: `${REASON.consumer}`, private_data: hex(ANSWER) };
    expect(await call("cm_event")).toMatchObject(rejection);
    const { complaints, kinds } = await capture.dissect();
    expect(complaints).toEqual([]);
    expect(kinds).toContain("CM: ConnectReject");
  });

  test("Linux rejects us when nobody listens", async () => {
    const rejection = { code: "ERR_RDMA_REJECTED", reason: REASON.invalidServiceId };
    await expect(connect(urlOf(network.linux, PORT + 1))).rejects.toMatchObject(rejection);
  });

  test("we reject Linux when nobody listens", async () => {
    const call = startPeer();
    await openOurSide(network);
    await call("cm_connect", { address: network.ours, port: PORT, private_data: QUESTION });
    const rejection = { event: RDMA_CM_EVENT.rejected, status: `${REASON.invalidServiceId}` };
    expect(await call("cm_event")).toMatchObject(rejection);
  });
});
