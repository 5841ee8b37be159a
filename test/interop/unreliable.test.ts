import { describe, expect, test } from "vitest";
import { GRH_LENGTH, readGrh, WcOpcode, WcStatus } from "../../src/index.js";
import { NETWORKS } from "./support/lab.js";
import { dropPackets } from "./support/loss.js";
import { connectPair, DIRECTIONS, datagramPair, expectContents, noise, part, QKEY } from "./support/pair.js";

const OK = { status: WcStatus.success };
const IMMEDIATE = 0xfedcba98;
const UC_SEND_MIDDLE = 0x21;

describe.each(DIRECTIONS)("%s", (direction) => {
  test("UC carries SENDs and WRITEs of one packet and of many, with immediate data or without", async () => {
    const { requester, responder } = await connectPair(direction, { type: "uc" });
    for (const length of [101, 9001]) {
      const data = noise(length, 1);
      const local = part(await requester.register(data));
      for (const op of ["send", "sendWithImm", "write", "writeWithImm"] as const) {
        const target = await responder.register(Buffer.alloc(length), { remoteWrite: true });
        await responder.postRecv(op.startsWith("send") ? part(target) : undefined);
        const immediate = op.endsWith("Imm") ? IMMEDIATE : undefined;
        expect(await requester.perform({ op, local, remote: target.remote, immediate })).toMatchObject(OK);
        // Nothing acknowledges a WRITE, so a SEND behind it tells when it has landed.
        if (op === "write") await requester.perform({ op: "send" });
        expect(await responder.completion(), `${op} of ${length}`).toMatchObject({
          ...OK,
          opcode: op === "writeWithImm" ? WcOpcode.recvWriteWithImm : WcOpcode.recv,
          byteLength: op === "write" ? 0 : length,
          immediate,
        });
        await expectContents(target, data);
      }
    }
  });

  test("UC drops a message that lost a packet, and gives its receive to a later one", async () => {
    const way = direction === "softverbs to Linux" ? "toLinux" : "fromLinux";
    const loss = await dropPackets({ [way]: `@th,64,8 ${UC_SEND_MIDDLE} numgen inc mod 1000 0` });
    const { requester, responder } = await connectPair(direction, { type: "uc" });
    const inbox = await responder.register(Buffer.alloc(3000));
    await responder.postRecv(part(inbox));
    for (const seed of [1, 2, 3])
      await requester.perform({ op: "send", local: part(await requester.register(noise(3000, seed))) });
    expect(await responder.completion()).toMatchObject({ ...OK, byteLength: 3000 });
    // rxe also drops the message whose first packet shows it the loss.
    await expectContents(inbox, noise(3000, way === "toLinux" ? 3 : 2));
    expect((await loss.dropped())[way]).toBe(1);
  });

  test.for(NETWORKS)("a full datagram over $family comes with a GRH that leads back to its sender", async (network) => {
    const { sender, receiver, to } = await datagramPair(direction, network);
    const data = noise(4096, 1);
    const inbox = await receiver.register(Buffer.alloc(GRH_LENGTH + data.length));
    await receiver.postRecv(part(inbox));
    await sender.postRecv(part(await sender.register(Buffer.alloc(GRH_LENGTH))));
    await sender.post({ op: "send", local: part(await sender.register(data)), to });
    expect(await sender.completion()).toMatchObject({ ...OK, opcode: WcOpcode.send });
    const arrival = await receiver.completion();
    expect(arrival).toMatchObject({ ...OK, byteLength: GRH_LENGTH + data.length, sourceQpNum: sender.qpNum });
    const received = await inbox.contents();
    expect(received.subarray(GRH_LENGTH).equals(data)).toBe(true);
    expect(readGrh(received)).toEqual({ source: sender.address, destination: receiver.address });

    const back = { ah: await receiver.createAhToSender(inbox), qpNum: arrival.sourceQpNum, qkey: QKEY };
    await receiver.perform({ op: "sendWithImm", immediate: IMMEDIATE, to: back });
    expect(await sender.completion()).toMatchObject({ ...OK, byteLength: GRH_LENGTH, immediate: IMMEDIATE });
  });

  test("a datagram with a wrong Q_Key is dropped, and the next one arrives", async () => {
    const { sender, receiver, to } = await datagramPair(direction);
    await receiver.postRecv(part(await receiver.register(Buffer.alloc(GRH_LENGTH))));
    expect(await sender.perform({ op: "sendWithImm", immediate: 1, to: { ...to, qkey: QKEY + 1 } })).toMatchObject(OK);
    await sender.perform({ op: "sendWithImm", immediate: 2, to });
    expect(await receiver.completion()).toMatchObject({ ...OK, immediate: 2 });
  });
});
