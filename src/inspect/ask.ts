// The client of a device's socket. That may be a stranger's, so nothing in an answer is taken on trust.

import { connect } from "node:net";
import { addAbortSignal } from "node:stream";
import * as v from "valibot";
import { COUNTER_NAMES, type CounterName } from "../base/counters.js";
import type { Request } from "./answer.js";
import { TRACKED_KINDS } from "./census.js";
import type { ResourceQuery } from "./resources.js";
import type { DeviceStatistics, QpStatistics } from "./statistics.js";
import { isCountedByQp } from "./statistics.js";

const IDLE_MS = 5000;
const ANSWER_MS = 120_000;
/** Enough for a device with all the MRs that it can have. */
const MAX_ANSWER_LENGTH = 400 * 2 ** 20;

const Whole = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const Text = v.pipe(v.string(), v.maxLength(256));
const Identity = v.object({ name: Text, address: Text, pid: Whole });
const Resource = v.objectWithRest(
  { kind: v.picklist(TRACKED_KINDS), id: Whole },
  v.union([Whole, Text, v.pipe(v.array(Text), v.maxLength(16))]),
);
/** Another version may know other counters. */
const countersOf = <Name extends CounterName>(names: Name[]) =>
  v.object(v.entriesFromList(names, v.optional(Whole, 0)));
const Counters = countersOf(COUNTER_NAMES);
const QpCounters = countersOf(COUNTER_NAMES.filter(isCountedByQp));
const Totals = v.object({ counters: Counters, resources: v.object(v.entriesFromList(TRACKED_KINDS, Whole)) });
const Qp = v.object({ qpNum: Whole, pid: Whole, command: Text, counters: QpCounters });

/** `pid` is that of the process in which the device runs. */
export type DeviceIdentity = v.InferOutput<typeof Identity>;
export type ResourceRow = v.InferOutput<typeof Resource>;
export type ResourceReport = DeviceIdentity & { readonly resources: readonly ResourceRow[] };
export type StatisticsReport = DeviceIdentity & DeviceStatistics & { readonly qps?: readonly QpStatistics[] };

/** Undefined if the request names another device. */
async function ask(path: string, request: Request): Promise<{ identity: DeviceIdentity; rows: unknown[] } | undefined> {
  const socket = addAbortSignal(AbortSignal.timeout(ANSWER_MS), connect(path));
  socket.setTimeout(IDLE_MS, () => socket.destroy(new Error("it does not answer; is it stopped or busy?")));
  socket.setEncoding("utf8").end(JSON.stringify(request));
  let text = "";
  for await (const chunk of socket) {
    text += chunk;
    if (text.length > MAX_ANSWER_LENGTH) throw new Error("its answer is too long; use a filter");
  }
  if (text === "null\n") return undefined;
  if (!text.endsWith("\nnull\n")) throw new Error("its answer was cut short");
  const [identity, ...rows] = text
    .split("\n")
    .slice(0, -2)
    .map((line) => JSON.parse(line));
  return { identity: v.parse(Identity, identity), rows };
}

export async function askForResources(
  path: string,
  query: ResourceQuery,
  device?: string,
): Promise<ResourceReport | undefined> {
  const answer = await ask(path, { type: "resources", query, device });
  return answer && { ...answer.identity, resources: v.parse(v.array(Resource), answer.rows) };
}

export async function askForStatistics(
  path: string,
  qps: boolean,
  device?: string,
): Promise<StatisticsReport | undefined> {
  const answer = await ask(path, { type: "statistics", qps, device });
  if (answer === undefined) return undefined;
  const [totals, ...rest] = answer.rows;
  return { ...answer.identity, ...v.parse(Totals, totals), ...(qps && { qps: v.parse(v.array(Qp), rest) }) };
}
