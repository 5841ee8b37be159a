// CM messages, in turn and out of it, for a device that listens, connects, publishes a service and resolves one.
import { setMaxListeners } from "node:events";
import { expect } from "vitest";
import { NEVER } from "../../src/base/timers.js";
import { connect, isRdmaError, listen, listResources, publishService, resolveService } from "../../src/index.js";
import { toServiceId } from "../../src/wire/cm-ip.js";
import { type CmDraft, type CmMessage, decodeCmMessage, encodeCmMessage } from "../../src/wire/cm-messages.js";
import { RejectReason } from "../../src/wire/cm-reject.js";
import { CM_KINDS, madPacket, mutateMessage, sampleMessage } from "./cm-messages.js";
import { type FuzzRandom, fuzz, type Reach } from "./harness.js";
import { RoceWire } from "./roce-wire.js";
import { expectSensible, Victim } from "./victim.js";

const PORT = 7471;
const STEPS = 60;
const SMALL = { maxMessageSize: 64, receiveDepth: 2, sendDepth: 2 };
const REFUSALS = ["REJECTED", "UNREACHABLE", "DISCONNECTED", "CLOSED", "RETRY_EXCEEDED", "FLUSHED"].map(
  (code) => `ERR_RDMA_${code}`,
);
/** What a peer that keeps to the protocol may send after each of the victim's messages. */
const ANSWERS = {
  REQ: ["REP", "REP", "REP", "MRA", "REJ"],
  REP: ["RTU", "RTU", "RTU", "MRA", "REJ"],
  RTU: ["DREQ"],
  DREQ: ["DREP"],
  SIDR_REQ: ["SIDR_REP"],
};

function newRequest(random: FuzzRandom): CmDraft {
  const [kind, portSpace] = random.chance(0.75) ? (["REQ", "tcp"] as const) : (["SIDR_REQ", "udp"] as const);
  const id = random.size(4000);
  return { ...sampleMessage(random, kind), serviceId: toServiceId(portSpace, PORT), localCommId: id, requestId: id };
}

function answer(random: FuzzRandom, heard: CmMessage, mischief: number): CmDraft {
  const kind = random.pick((random.chance(mischief) ? undefined : ANSWERS[heard.kind]) ?? CM_KINDS);
  return {
    ...sampleMessage(random, kind),
    transactionId: heard.transactionId,
    localCommId: heard.remoteCommId || (heard.localCommId ^ 1) >>> 0,
    remoteCommId: heard.localCommId,
    requestId: heard.requestId,
    remoteQpNum: heard.localQpNum,
    subject: Number(heard.kind === "REP"),
    serviceTimeout: random.int(0, 31),
    reason: random.pick(Object.values(RejectReason)),
  };
}

/** Uses the CM in every way, dawdling at each step, until it is stopped. */
class Application {
  readonly #stop = new AbortController();
  readonly #jobs: Promise<void>[] = [];

  constructor(
    private readonly victim: Victim,
    private readonly random: FuzzRandom,
    private readonly reach: Reach,
  ) {
    setMaxListeners(0, this.#stop.signal);
  }

  async serve(): Promise<void> {
    const { pd, cq } = this.victim;
    const { signal } = this.#stop;
    const url = `roce://10.0.0.1:${PORT}`;
    const listener = await listen(url, { pd, backlog: this.random.pick([1, 8]), signal, ...SMALL });
    const qp = pd.createQp({ type: "ud", sendCq: cq, recvCq: cq });
    qp.activate({ qkey: 1 });
    const service = await publishService(url, qp);
    this.#run("listen", async () => {
      for await (const request of listener) {
        await this.#dawdle();
        if (this.random.chance(0.15)) request.reject();
        else this.#run("accept", async () => this.#use(await request.accept({ signal })));
      }
      service.close();
      qp.close();
    });
  }

  dial(): void {
    const { pd } = this.victim;
    const { signal } = this.#stop;
    const url = `roce://10.0.0.2:${PORT}`;
    if (this.random.chance(0.3)) this.#run("resolve", async () => (await resolveService(url, pd, { signal })).close());
    else this.#run("connect", async () => this.#use(await connect(url, { pd, signal, ...SMALL })));
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    while (this.#jobs.length > 0) await this.#jobs.pop();
  }

  async #use(connection): Promise<void> {
    // Nobody acknowledges it, so it runs through the retries that the peer has asked for.
    if (this.random.chance(0.3)) this.#run("send", () => connection.send(Uint8Array.of(1)));
    await this.#dawdle();
    await connection.close({ signal: this.#stop.signal });
  }

  #dawdle(): Promise<void> {
    return this.victim.simulator.sleep(this.random.size(50));
  }

  #run(name: string, job: () => Promise<void>): void {
    const outcome = job().then(
      () => this.reach(`${name} succeeded`),
      (error) => {
        if (error === this.#stop.signal.reason) return;
        if (!isRdmaError(error) || !REFUSALS.includes(error.code)) throw error;
        expectSensible(error.message);
        this.reach(`${name} ${error.code}`);
      },
    );
    this.#jobs.push(outcome);
  }
}

const mustReach = [
  ...["accept succeeded", "accept ERR_RDMA_REJECTED", "accept ERR_RDMA_UNREACHABLE"],
  ...["connect succeeded", "connect ERR_RDMA_REJECTED", "resolve succeeded"],
  ...["sent MRA", "sent DREP", "sent SIDR_REP"],
  ...["cm_malformed", "cm_unexpected", "cm_duplicate", "cm_backlog_drop"],
];

fuzz("cm", { quickCases: 12, mustReach }, async (random, reach) => {
  const victim = await Victim.open("roce", "10.0.0.1", random, reach);
  const { simulator, device } = victim;
  const wire = new RoceWire(victim, "10.0.0.2");
  const mischief = random.pick([0.1, 0.3, 0.6]);
  const resources = listResources(device).length;
  const application = new Application(victim, random, reach);
  const heard: CmMessage[] = [];
  const said: CmDraft[] = [];
  await application.serve();

  for (let step = 0; step < STEPS; step++) {
    if (random.chance(0.15)) application.dial();
    const news = wire.heard.splice(0).flatMap(({ payload }) => decodeCmMessage(payload) ?? []);
    for (const { kind } of news) reach(`sent ${kind}`);
    heard.push(...news);
    const messages = news
      .filter(({ kind }) => kind in ANSWERS && random.chance(0.7))
      .slice(0, 8)
      .map((message) => answer(random, message, mischief));
    while (random.chance(0.25)) messages.push(newRequest(random));
    while (heard.length > 0 && random.chance(mischief)) messages.push(answer(random, random.pick(heard.slice(-10)), 1));
    while (said.length > 0 && random.chance(mischief / 2)) messages.push(random.pick(said.slice(-10)));
    said.push(...messages);
    wire.send(
      messages.map((message) =>
        madPacket(random.chance(mischief) ? mutateMessage(random, message) : encodeCmMessage(message)),
      ),
    );
    await simulator.sleep(random.chance(0.93) ? random.size(10) : random.size(30_000));
  }

  await application.stop();
  await victim.expectUnharmed();
  await simulator.sleep(10 * 60_000);
  expect(listResources(device)).toHaveLength(resources);
  expect(device.provider.timers.deadline, "a timer, ten minutes after the last message").toBe(NEVER);
});
