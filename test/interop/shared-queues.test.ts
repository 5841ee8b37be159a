import { expect, test } from "vitest";
import { WcStatus } from "../../src/index.js";
import { connectEnds, DIRECTIONS, expectContents, noise, openSides, part, withQp } from "./support/pair.js";

const LENGTH = 2500;

test.for(DIRECTIONS)("%s: two QPs take an SRQ's receives in order, and wait when it is empty", async (direction) => {
  const [sender, receiver] = (await openSides(direction)).sides;
  const srq = await receiver.createSrq();
  const pairs = [];
  for (const _ of [0, 1]) {
    const [requester, responder] = [await withQp(sender), await withQp(receiver, { srq })];
    await connectEnds(requester, responder);
    pairs.push({ requester, responder });
  }
  const data = noise(4 * LENGTH, 1);
  const source = await sender.register(data);
  const inbox = await receiver.register(Buffer.alloc(data.length));
  for (const slot of [0, 1, 2]) await srq.postRecv(part(inbox, slot * LENGTH, LENGTH));

  for (const [slot, { requester, responder }] of [pairs[1], pairs[0], pairs[0], pairs[1]].entries()) {
    await requester.post({ op: "send", local: part(source, slot * LENGTH, LENGTH) });
    if (slot === 3) await srq.postRecv(part(inbox, slot * LENGTH, LENGTH));
    expect(await sender.completion()).toMatchObject({ status: WcStatus.success });
    expect(await receiver.completion()).toMatchObject({ qpNum: responder.qpNum, byteLength: LENGTH });
  }
  await expectContents(inbox, data);
});
