import assert from "node:assert/strict";
import { assertFields } from "./checks.js";

/**
 * The peer has refused `a`'s SEND or WRITE. A transport that acknowledges says so in the completion. In one that does
 * not, the request may have completed already, and the refusal is why the connection closed.
 */
export async function assertRefused(bench, a, status, code) {
  const [result] = await a.sendResults();
  if (bench.can.acknowledged) assertFields({ ...result, code: result.error?.code }, { status, code });
  else assert.equal((await a.connection.closed)?.code, code);
  await bench.until(() => a.qp.query().state === "error");
}

export async function assertWriteRefused(bench, a, remote, offset = 0) {
  a.qp.postWrite(1, a.filled(16), 0, 16, remote, offset);
  await assertRefused(bench, a, "remoteAccess", "ERR_RDMA_REMOTE_ACCESS");
}

export async function assertReadRefused(bench, a, remote, offset = 0) {
  const sink = a.landing(16);
  a.qp.postRead(1, sink, 0, 16, remote, offset);
  assertFields(await a.sendResults(), [{ id: 1, status: "remoteAccess" }]);
  assert.ok(sink.bytes.every((byte) => byte === 0));
  await bench.until(() => a.qp.query().state === "error");
}
