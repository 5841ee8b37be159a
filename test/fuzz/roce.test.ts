// Requests and responses that fit the state of a live RC, UC or UD QP, and packets from Linux, some of them mutated.
import type { QueuePair } from "../../src/index.js";
import { Header, OPCODES, OpcodeSet, Service } from "../../src/wire/opcodes.js";
import { psnAdd } from "../../src/wire/psn.js";
import { Syndrome, SyndromeKind } from "../../src/wire/syndrome.js";
import { ROCE_CAPTURES, readRocePackets } from "../support/captures.js";
import { type FuzzRandom, fuzz } from "./harness.js";
import { decodePacket, encodePacket, mutatePacket } from "./roce-packets.js";
import { RoceWire } from "./roce-wire.js";
import { Victim } from "./victim.js";

const CAPTURED = ROCE_CAPTURES.map((name) => readRocePackets(name).map(({ bytes }) => bytes));
const QKEY = 0x1111_1111;
const STEPS = 120;

const MESSAGES = [["SEND"], ["SEND", Header.imm], ["WRITE"], ["WRITE", Header.imm]];
const FETCHES = [["READ Request"], ["READ Request"], ["Compare Swap"], ["Fetch Add"], ["FLUSH"], ["ATOMIC WRITE"]];
const setsOf = (service, kinds) => kinds.map(([family, trailer]) => new OpcodeSet(service, family, trailer));
const REQUESTS = {
  rc: setsOf(Service.rc, [...MESSAGES, ...FETCHES, ["SEND", Header.ieth]]),
  uc: setsOf(Service.uc, MESSAGES),
  ud: setsOf(Service.ud, MESSAGES.slice(0, 2)),
};
const [READ_RESPONSE, ATOMIC_ACK, ACK] = setsOf(Service.rc, [
  ["READ Response"],
  ["Atomic Acknowledge"],
  ["Acknowledge"],
]);

/** A QP of the victim's, and the packets that its peer could send next. */
class Conversation {
  readonly qp: QueuePair;
  readonly receives;
  readonly #mtu;
  #psn;

  constructor(
    private readonly victim: Victim,
    private readonly wire: RoceWire,
    private readonly random: FuzzRandom,
    private readonly mischief: number,
  ) {
    const { pd, cq, memory } = victim;
    const type = random.pick(["rc", "rc", "rc", "rc", "uc", "ud"] as const);
    const srq = random.chance(0.2) ? pd.createSrq({ maxWr: 8 }) : undefined;
    const anyPsn = () => random.pick([random.uint32() >>> 8, 0xff_ffff - random.size(64)]);
    this.qp = pd.createQp({ type, sendCq: cq, recvCq: cq, srq, maxSendWr: 16, maxRecvWr: 8 });
    this.receives = srq ?? this.qp;
    this.#mtu = random.pick([256, 1024, 4096] as const);
    this.#psn = anyPsn();
    wire.heard.length = 0;
    if (type === "ud") {
      this.qp.activate({ qkey: QKEY });
      return;
    }
    const patience = random.chance(0.5)
      ? { timeout: random.int(0, 14), retryCount: random.int(0, 7), rnrRetry: random.int(0, 7) }
      : {};
    const access = random.chance(0.1) ? { remoteRead: random.chance(0.5) } : undefined;
    const options = {
      pathMtu: this.#mtu,
      sqPsn: anyPsn(),
      maxDestRdAtomic: random.pick([1, 2, 16]),
      access,
      ...patience,
    };
    this.qp.connect({ address: String(wire.address), qpNum: 0x99, psn: this.#psn }, options);
    memory.lend(this.qp);
  }

  /** Goes on from the PSN that the QP expects. */
  resynchronize(): void {
    this.#psn = this.qp.query().rqPsn ?? 0;
  }

  request(): Uint8Array[] {
    const { random, victim } = this;
    const set = random.pick(REQUESTS[this.qp.type]);
    const { family } = set.only;
    const isData = family === "SEND" || family === "WRITE";
    const length =
      isData || family === "READ Request" || family === "FLUSH" ? random.size(this.qp.type === "ud" ? 4200 : 8000) : 8;
    const { key, addressHigh, addressLow } = victim.memory.aim(random, length, this.mischief).range;
    const fields = {
      ...{ key, addressHigh, addressLow, dmaLength: length, flushKind: random.pick([1, 1, 0x11]), qkey: QKEY },
      ...{
        immediate: set.only.headers & Header.ieth ? victim.memory.revoke(random, this.mischief) : 0,
        operandLow: random.uint32(),
        ackRequest: random.chance(0.5),
      },
    };
    const packets = this.#segment(set, this.#psn, isData || family === "ATOMIC WRITE" ? length : 0, fields);
    const psnCount = family === "READ Request" ? Math.ceil(length / this.#mtu) || 1 : packets.length;
    this.#psn = psnAdd(this.#psn, psnCount);
    return packets;
  }

  /** The answers to the QP's oldest requests. */
  responses(): Uint8Array[] {
    const { random } = this;
    const requests = this.wire.heard.splice(0, random.int(1, 40)).filter(({ opcode }) => !opcode.isResponse);
    return requests.flatMap(({ opcode: { family, last }, fields: { psn, dmaLength } }) => {
      const naks = [SyndromeKind.rnrNak | random.int(1, 12), SyndromeKind.nak | random.size(4)];
      if (random.chance(this.mischief)) return this.#segment(ACK, psn, 0, { syndrome: random.pick(naks) });
      const fields = { syndrome: Syndrome.ack };
      const surplus = random.chance(this.mischief) ? random.size(this.#mtu) : 0;
      if (family === "READ Request") return this.#segment(READ_RESPONSE, psn, dmaLength + surplus, fields);
      if (family === "ATOMIC WRITE") return this.#segment(READ_RESPONSE, psn, 0, fields);
      return last ? this.#segment(family === "Fetch Add" ? ATOMIC_ACK : ACK, psn, 0, fields) : [];
    });
  }

  /** A few packets that Linux sent, readdressed to this QP and its memory. */
  captured(): Uint8Array[] {
    const { random } = this;
    const capture = random.pick(CAPTURED);
    const start = random.int(0, capture.length - 1);
    return capture.slice(start, start + random.int(1, 4)).map((bytes, index) => {
      const { opcode, fields, payload } = decodePacket(bytes);
      const { key, addressHigh, addressLow } = this.victim.memory.open.range;
      const ours = { destQpNum: this.qp.qpNum, psn: psnAdd(this.#psn, index), key, addressHigh, addressLow };
      return encodePacket(OPCODES[(opcode.code & 0x1f) | Service[this.qp.type]], { ...fields, ...ours }, payload);
    });
  }

  #segment(set: OpcodeSet, psn: number, length: number, fields: object): Uint8Array[] {
    const mtu = this.qp.type === "ud" ? 8192 : this.#mtu;
    const count = Math.ceil(length / mtu) || 1;
    return Array.from({ length: count }, (_, index) => {
      const payload = new Uint8Array(Math.min(mtu, length - index * mtu)).fill(this.random.int(3, 99));
      return encodePacket(
        set.at(index, count),
        { ...fields, destQpNum: this.qp.qpNum, psn: psnAdd(psn, index) },
        payload,
      );
    });
  }
}

const mustReach = [
  ...["completed recv", "completed recvWriteWithImm", "completed read", "completed fetchAdd"],
  ...["access_violation", "invalid_request", "duplicate_request", "out_of_seq_request", "send_rnr_err"],
  ...["bad_response", "duplicate_response", "rcvd_rnr_err", "retry_exceeded_err"],
  ...["truncated_pkts", "bad_header", "bad_qkey", "unknown_qp", "no_receive", "oversized_pkts"],
];

fuzz("roce", { quickCases: 20, mustReach }, async (random, reach) => {
  const [address, peer] = random.chance(0.8) ? ["10.0.0.1", "10.0.0.2"] : ["fd00::1", "fd00::2"];
  const victim = await Victim.open("roce", address, random, reach);
  const wire = new RoceWire(victim, peer);
  const mischief = random.pick([0.02, 0.1, 0.3]);
  // A quiet peer leaves the QP alive for long enough to have its own requests answered.
  const talkativeness = random.pick([0.1, 0.6]);
  const earlier: Uint8Array[] = [];
  let conversation = new Conversation(victim, wire, random, mischief);

  for (let step = 0; step < STEPS; step++) {
    if (conversation.qp.state !== "rts" || random.chance(0.02)) {
      if (random.chance(0.7)) conversation.qp.close();
      conversation = new Conversation(victim, wire, random, mischief);
    }
    if (random.chance(0.7)) victim.postReceive(conversation.receives);
    while (conversation.qp.type !== "ud" && random.chance(0.3)) victim.postRequest(conversation.qp);
    if (random.chance(0.9)) conversation.resynchronize();

    const packets = random.chance(mischief / 2) ? conversation.captured() : [];
    while (random.chance(talkativeness)) packets.push(...conversation.request());
    if (random.chance(0.7)) packets.push(...conversation.responses());
    while (packets.length > 0 && random.chance(mischief)) {
      const at = random.int(0, packets.length - 1);
      const stale = earlier.length > 0 ? [random.pick(earlier.slice(-20))] : [];
      const mutant = mutatePacket(random, random.chance(0.8) ? packets[at] : (stale[0] ?? packets[at]));
      packets.splice(at, 1, ...random.pick([[mutant], [mutant], [mutant], [], [packets[at], ...stale]]));
    }
    earlier.push(...packets);
    wire.send(packets);
    victim.simulator.advance(random.chance(0.9) ? 0.05 : random.size(200));
    victim.drain();
  }
  await victim.expectUnharmed();
});
