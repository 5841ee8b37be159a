import type { Registry } from "prom-client";
import { checkOptionNames } from "../base/arguments.js";
import { COUNTERS, type CounterName } from "../base/counters.js";
import { printable } from "../base/printable.js";
import type { Device } from "../verbs/device.js";
import type { StatisticsReport } from "./ask.js";
import { checkName, type Exposure, whileOpen } from "./expose.js";
import { deviceStatistics, isCountedByQp, qpStatistics } from "./statistics.js";

/** For `registerMetrics`. */
export interface MetricsOptions {
  /** By default prom-client's global one. Any number of devices may share a registry. */
  readonly registry?: Registry;
  /** The `device` label: "softverbs" by default. */
  readonly name?: string;
  /** Adds every QP's counters, which are many series. */
  readonly qps?: boolean;
}

type Client = typeof import("prom-client");
type Source = () => StatisticsReport;
type Sample = readonly [labels: Record<string, string | number>, value: number];

const DEVICE_LABELS = ["device", "address", "device_pid"];
const QP_LABELS = [...DEVICE_LABELS, "qp", "pid", "command"];
const RESOURCES = "softverbs_resources";

const sourcesByRegistry = new WeakMap<Registry, Set<Source>>();

function labelsOf({ name, address, pid }: StatisticsReport): Sample[0] {
  return { device: printable(name), address: printable(address), device_pid: pid };
}

/** Returns the set of devices that the metrics tell of. */
function defineMetrics({ Counter, Gauge }: Client, registry: Registry): Set<Source> {
  const sources = new Set<Source>();
  let reports: StatisticsReport[] | undefined;

  /** A scrape collects all its metrics within one tick, so they share one reading. */
  function read(): StatisticsReport[] {
    if (reports === undefined) queueMicrotask(() => (reports = undefined));
    reports ??= [...sources].map((source) => source());
    return reports;
  }

  function define(
    name: string,
    help: string,
    labelNames: string[],
    sample: (report: StatisticsReport) => Sample[],
  ): void {
    const metric = new (name.endsWith("_total") ? Counter : Gauge)({
      name,
      help,
      labelNames,
      registers: [registry],
      collect(): void {
        metric.reset();
        for (const [labels, value] of read().flatMap(sample)) metric.inc(labels, value);
      },
    });
  }

  define(RESOURCES, "Resources that are open", [...DEVICE_LABELS, "kind"], (report) =>
    Object.entries(report.resources).map(([kind, count]) => [{ ...labelsOf(report), kind }, count]),
  );
  for (const [name, help] of Object.entries(COUNTERS) as [CounterName, string][]) {
    define(`softverbs_${name}_total`, help, DEVICE_LABELS, (report) => [[labelsOf(report), report.counters[name]]]);
    if (!isCountedByQp(name)) continue;
    define(`softverbs_qp_${name}_total`, help, QP_LABELS, (report) =>
      (report.qps ?? []).map(({ qpNum, pid, command, counters }) => [
        { ...labelsOf(report), qp: qpNum, pid, command: printable(command) },
        counters[name] ?? 0,
      ]),
    );
  }
  return sources;
}

/** Adds the device's counters and its numbers of resources to a prom-client registry. They are read at each scrape. */
export async function registerMetrics(device: Device, options: MetricsOptions = {}): Promise<Exposure> {
  checkOptionNames("registerMetrics's options", options, ["registry", "name", "qps"]);
  const identity = { name: checkName(options.name), address: device.address, pid: process.pid };
  const client = await import("prom-client");
  const { registry = client.register, qps } = options;
  const known = registry.getSingleMetric(RESOURCES) && sourcesByRegistry.get(registry);
  const sources = known ?? defineMetrics(client, registry);
  sourcesByRegistry.set(registry, sources);
  const { provider } = device;
  const source: Source = () => ({
    ...identity,
    ...deviceStatistics(provider),
    qps: qps ? [...qpStatistics(provider)] : [],
  });
  sources.add(source);
  return whileOpen(device, () => sources.delete(source));
}

/** In Prometheus's text format. */
export async function formatMetrics(reports: readonly StatisticsReport[]): Promise<string> {
  const client = await import("prom-client");
  const registry = new client.Registry();
  const sources = defineMetrics(client, registry);
  for (const report of reports) sources.add(() => report);
  return registry.metrics();
}
