import assert from "node:assert/strict";
import { assertFields, assertZeroes } from "./checks.js";

/**
 * The peer has refused `a`'s SEND or WRITE. A transport that acknowledges says so in the completion. In one that does
 * not, the request may have completed already, and the refusal is why the connection closed.
 */
export async function assertRefused(bench, a, code) {
  const [result] = await a.sendResults();
  if (bench.can.acknowledged) assertFields(result.error, { code });
  else assert.equal((await a.connection.closed)?.code, bench.has("silentTerminate") ? undefined : code);
  await bench.until(() => a.qp.query().state === "error");
}

export async function assertWriteRefused(bench, a, remote, offset = 0) {
  a.qp.postWrite(1, a.filled(16), 0, 16, remote, offset);
  await assertRefused(bench, a, "ERR_RDMA_REMOTE_ACCESS");
}

export async function assertReadRefused(bench, a, remote, offset = 0) {
  const sink = a.landing(16);
  a.qp.postRead(1, sink, 0, 16, remote, offset);
  assertFields(await a.sendResults(), [{ id: 1, status: bench.has("silentTerminate") ? "flushed" : "remoteAccess" }]);
  assertZeroes(sink.bytes);
  await bench.until(() => a.qp.query().state === "error");
}

/** What each side gets when a SEND does not fit its receive. */
export function tooLongCodes(bench) {
  return bench.has("shortReceiveIsMalformed")
    ? { receive: "ERR_RDMA_LOCAL_OPERATION", send: "ERR_RDMA_REMOTE_OPERATION" }
    : { receive: "ERR_RDMA_LOCAL_LENGTH", send: "ERR_RDMA_REMOTE_INVALID_REQUEST" };
}
