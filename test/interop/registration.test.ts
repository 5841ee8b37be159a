import { describe, expect, test } from "vitest";
import { WcOpcode, WcStatus } from "../../src/index.js";
import { connectPair, DIRECTIONS, expectContents, noise, part } from "./support/pair.js";

const OK = { status: WcStatus.success };
const REFUSED = { status: WcStatus.remoteAccess };
const READ_WRITE = { remoteRead: true, remoteWrite: true };
const [OFFSET, LENGTH, TOTAL] = [700, 2500, 4000];

/** The responder has bound a window to the middle of a region that peers cannot reach otherwise. */
async function withWindow(direction, type) {
  const { requester, responder } = await connectPair(direction);
  const target = await responder.register(noise(TOTAL, 1), { windowBind: true });
  const window = await responder.createWindow(type);
  const remote = await responder.bind(window, part(target, OFFSET, LENGTH), READ_WRITE);
  expect(await responder.completion()).toMatchObject({ ...OK, opcode: WcOpcode.bind });
  const source = await requester.register(noise(LENGTH, 2));
  return { requester, responder, target, window, remote, source, local: part(source) };
}

describe.each(DIRECTIONS)("%s", (direction) => {
  test.for([1, 2])("a window of type %i lets READs and WRITEs reach its bytes", async (type) => {
    const { requester, target, remote, local } = await withWindow(direction, type);
    const expected = noise(TOTAL, 1);
    const copy = await requester.register(Buffer.alloc(LENGTH));
    expect(await requester.perform({ op: "read", local: part(copy), remote })).toMatchObject(OK);
    await expectContents(copy, expected.subarray(OFFSET, OFFSET + LENGTH));
    expect(await requester.perform({ op: "write", local, remote })).toMatchObject(OK);
    expected.set(noise(LENGTH, 2), OFFSET);
    await expectContents(target, expected);
  });

  test("binding a type 1 window again ends its old key", async () => {
    const { requester, responder, target, window, remote, local } = await withWindow(direction, 1);
    const renewed = await responder.bind(window, part(target, OFFSET, LENGTH), READ_WRITE);
    expect(await responder.completion()).toMatchObject(OK);
    expect(await requester.perform({ op: "read", local, remote: renewed })).toMatchObject(OK);
    expect(await requester.perform({ op: "read", local, remote })).toEqual(REFUSED);
  });

  test("a local invalidate ends a type 2 window's key", async () => {
    const { requester, responder, remote, local } = await withWindow(direction, 2);
    expect(await responder.perform({ op: "invalidate", rkey: remote.rkey })).toMatchObject(OK);
    expect(await requester.perform({ op: "read", local, remote })).toEqual(REFUSED);
  });

  test.for([101, LENGTH])("a SEND with invalidate of %i bytes arrives, and ends the key", async (length) => {
    const { requester, responder, remote, source, local } = await withWindow(direction, 2);
    const { rkey } = remote;
    const inbox = await responder.register(Buffer.alloc(length));
    await responder.postRecv(part(inbox));
    expect(await requester.perform({ op: "sendWithInvalidate", local: part(source, 0, length), rkey })).toMatchObject(
      OK,
    );
    expect(await responder.completion()).toMatchObject({ ...OK, byteLength: length, invalidatedKey: rkey });
    await expectContents(inbox, noise(length, 2));
    expect(await requester.perform({ op: "write", local, remote })).toEqual(REFUSED);
  });
});

// rxe checks a request against the bounds of the region alone, so this has only one direction.
test.for([1, 2])("Linux cannot write one byte past the end of a window of type %i", async (type) => {
  const { requester, target, remote, local } = await withWindow("Linux to softverbs", type);
  expect(await requester.perform({ op: "write", local, remote: remote.slice(1) })).toEqual(REFUSED);
  await expectContents(target, noise(TOTAL, 1));
});

// Linux offers fast registration only inside the kernel, so this has only one direction.
test("Linux writes across the scattered pages of a fast region, reads them back, and invalidates it", async () => {
  const { requester, responder, ours } = await connectPair("Linux to softverbs");
  const pages = ours.pd.alloc(4 * 4096);
  const list = pages.slice(2 * 4096 + 1000, 3096).add(pages, 0, 2000);
  const region = ours.pd.allocMr();
  expect(region.map(list)).toBe(list.length);
  ours.qps.get(responder.qpNum).postRegister(0, region, READ_WRITE);
  expect(await responder.completion()).toMatchObject(OK);
  const { remote, rkey } = region;

  const data = noise(list.length, 1);
  const local = part(await requester.register(data));
  expect(await requester.perform({ op: "write", local, remote })).toMatchObject(OK);
  const expected = Buffer.alloc(pages.length);
  expected.set(data.subarray(0, 3096), 2 * 4096 + 1000);
  expected.set(data.subarray(3096), 0);
  expect(expected.equals(pages.bytes)).toBe(true);
  const copy = await requester.register(Buffer.alloc(data.length));
  expect(await requester.perform({ op: "read", local: part(copy), remote })).toMatchObject(OK);
  await expectContents(copy, data);

  await responder.postRecv();
  expect(await requester.perform({ op: "sendWithInvalidate", rkey })).toMatchObject(OK);
  expect(await responder.completion()).toMatchObject({ ...OK, invalidatedKey: rkey });
  expect(await requester.perform({ op: "write", local, remote })).toEqual(REFUSED);
});
