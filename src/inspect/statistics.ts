import type { Counters } from "../base/counters.js";
import type { Provider } from "../core/provider.js";
import { count, TRACKED_KINDS, type TrackedKind, walk } from "./census.js";

export interface DeviceStatistics {
  readonly counters: Counters;
  readonly resources: Readonly<Record<TrackedKind, number>>;
}

export interface QpStatistics {
  readonly qpNum: number;
  readonly pid: number;
  readonly command: string;
  readonly counters: Counters;
}

export function deviceStatistics(provider: Provider): DeviceStatistics {
  const resources = Object.fromEntries(TRACKED_KINDS.map((kind) => [kind, count(provider.registry, kind)]));
  return { counters: provider.totalCounters(), resources: resources as DeviceStatistics["resources"] };
}

export function* qpStatistics(provider: Provider): Generator<QpStatistics> {
  for (const { qpNum, context, counters } of walk(provider.registry, "qp")) {
    yield { qpNum, pid: context.owner.pid, command: context.owner.command, counters };
  }
}
