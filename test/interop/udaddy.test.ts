import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { GRH_LENGTH, publishService, RDMA_UDP_QKEY, resolveService, WcOpcode, WcStatus } from "../../src/index.js";
import { startCapture } from "./support/capture.js";
import { guest, IPV4, linuxListens, NETWORKS } from "./support/lab.js";
import { dropPackets } from "./support/loss.js";
import { openOurSide } from "./support/our-side.js";
import { part, withQp } from "./support/pair.js";
import { SHARE } from "./support/paths.js";

const [COUNT, SIZE] = [3, 200];
const TRAFFIC = ["-C", `${COUNT}`, "-S", `${SIZE}`];

const UDADDY_PORT = 7174;
const GROUP = "239.77.0.1";

const urlOf = (address: string) => `roce://${address.includes(":") ? `[${address}]` : address}:${UDADDY_PORT}`;

/** Our half of udaddy and of mckey. Both put their QP number in each datagram's immediate data. */
async function openEnd(network) {
  const side = await openOurSide(network);
  const end = await withQp(side, { type: "ud" });
  await end.activate(RDMA_UDP_QKEY);
  const inbox = await end.register(Buffer.alloc(GRH_LENGTH + SIZE));
  for (let i = 0; i < COUNT; i++) await end.postRecv(part(inbox));

  async function send(to): Promise<void> {
    const local = part(await end.register(Buffer.alloc(SIZE)));
    for (let i = 0; i < COUNT; i++) await end.post({ op: "sendWithImm", local, to, immediate: end.qpNum });
  }

  /** Gives the way back to the sender. */
  async function receive() {
    const arrivals = [];
    while (arrivals.length < COUNT) {
      const completion = await end.completion();
      expect(completion.status).toBe(WcStatus.success);
      if (completion.opcode === WcOpcode.recv) arrivals.push(completion);
    }
    const qpNum = arrivals[0].sourceQpNum;
    expect(arrivals).toMatchObject(Array(COUNT).fill({ byteLength: GRH_LENGTH + SIZE, immediate: qpNum }));
    return { ah: await end.createAhToSender(inbox), qpNum, qkey: RDMA_UDP_QKEY };
  }

  return { pd: side.pd, qp: side.qps.get(end.qpNum), send, receive };
}

const ROLES = {
  async client(network) {
    const linux = guest("udaddy", "-b", network.linux, ...TRAFFIC);
    await linuxListens(UDADDY_PORT);
    const ours = await openEnd(network);
    const service = await resolveService(urlOf(network.linux), ours.pd);
    await ours.send(service);
    expect(await ours.receive()).toMatchObject({ qpNum: service.qpNum, qkey: service.qkey });
    expect(await linux.succeeds()).toContain("data transfers complete");
  },

  async server(network) {
    const ours = await openEnd(network);
    await publishService(urlOf(network.ours), ours.qp);
    const linux = guest("udaddy", "-s", network.ours, ...TRAFFIC);
    await ours.send(await ours.receive());
    expect(await linux.succeeds()).toContain("data transfers complete");
  },
};

describe("service resolution", () => {
  test.for(NETWORKS)(
    "udaddy passes as server and client over $family, and tshark accepts our packets",
    async (network) => {
      const capture = await startCapture();
      await ROLES.client(network);
      await ROLES.server(network);
      expect(await capture.dissect()).toEqual({
        complaints: [],
        kinds: ["CM: ServiceIDResReq", "CM: ServiceIDResReqResp", "UD Send Only Immediate"],
      });
    },
  );

  test.for([
    ["client", "SIDR_REQ", 0x17],
    ["server", "SIDR_REP", 0x18],
  ] as const)("softverbs as the %s of udaddy passes when its first %s is lost", async ([role, , attribute]) => {
    const loss = await dropPackets({ toLinux: `@th,104,24 1 @th,352,16 ${attribute} numgen inc mod 1000 0` });
    await ROLES[role](IPV4);
    expect((await loss.dropped()).toLinux).toBe(1);
  });

  test("a port without a service is status 1, whichever side asks", async () => {
    const { pd } = await openEnd(IPV4);
    await expect(resolveService(urlOf(IPV4.linux), pd)).rejects.toMatchObject({
      code: "ERR_RDMA_REJECTED",
      reason: 1,
    });
    const { stdout } = await guest("udaddy", "-s", IPV4.ours).result;
    expect(stdout).toContain("RDMA_CM_EVENT_UNREACHABLE, error: 1\n");
  });
});

// Linux's rdma_cm cannot join an IPv6 group on RoCEv2.
describe("multicast", () => {
  const mckey = ["mckey", "-m", GROUP, "-b", IPV4.linux, ...TRAFFIC];

  test("mckey's datagrams reach a QP of ours that is attached to the group", async () => {
    const lingering = `${SHARE}/lingering-sender.so`;
    const source = fileURLToPath(new URL("lingering-sender.c", import.meta.url));
    execFileSync("gcc", ["-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", lingering, source]);
    const ours = await openEnd(IPV4);
    ours.qp.attachMulticast(GROUP);
    const linux = guest("env", `LD_PRELOAD=${lingering}`, ...mckey, "-s");
    await ours.receive();
    linux.child.stdin.end("\n");
    await linux.succeeds();
  });

  test("our datagrams reach mckey", async () => {
    const ours = await openEnd(IPV4);
    const linux = guest("stdbuf", "-oL", ...mckey);
    await linux.says(/receiving data transfers/, "stdout");
    await ours.send({ ah: ours.pd.createAh({ address: GROUP }), qkey: RDMA_UDP_QKEY });
    expect(await linux.succeeds()).toContain("data transfers complete");
  });
});
