// What softverbs is held to. Each row is the ratio of two medians from one run.
import { ibWriteBw, perf, program, ucx } from "./contenders.js";

const BULK = 65_536;
const SMALL = 8;

/** @param newestUcx The folder of conda-forge's UCX, if there is one. */
export function targets(newestUcx) {
  const write = perf("write", BULK);
  const tagBw = ucx("tag_bw", BULK);
  const library = (name, ...args) => program(name, "writes.js", "udp", ...args);
  const raw = library("raw verbs on the event loop", "raw");
  const bulk = (work, ours, against, atLeast) => ({ work, unit: "GB/s", scale: 1e9, ours, against, atLeast });
  return [
    bulk("write", write, tagBw, 1.5),
    ...(newestUcx ? [bulk("write", write, ucx("ucp_put_bw", BULK, newestUcx), 1)] : []),
    bulk("read", perf("read", BULK), write, 0.8),
    bulk("send", perf("send", BULK), write, 0.8),
    {
      work: "8-byte write",
      unit: "M/s",
      scale: SMALL * 1e6,
      ours: perf("write", SMALL),
      against: ucx("tag_bw", SMALL),
      atLeast: 10,
    },
    {
      work: "8-byte latency",
      unit: "us",
      scale: 1,
      ours: perf("send", SMALL, { latency: true }),
      against: ucx("tag_lat", SMALL),
      atMost: 1.1,
    },
    bulk("run", ibWriteBw(BULK), tagBw, 1),
    bulk("promises", library("promises, 32 in flight", "promises"), raw, 0.8),
    bulk(
      "iWARP",
      perf("write", BULK, { both: ["--transport", "iwarp"] }),
      program("bare node:net stream", "tcp-stream.js", "tcp"),
      0.7,
    ),
    bulk("1,000 active QPs", perf("write", BULK, { flags: ["--qps", 1000] }), write, 0.7),
    bulk("10,000 idle QPs", library("raw verbs beside 10,000 idle QPs", "raw", 10_000), raw, 0.95),
    bulk("208 KiB buffers", perf("write", BULK, { both: ["--socket-buffer", "208KiB"] }), write, 0.5),
    bulk("1% loss", perf("write", BULK, { flags: ["--drop", "1%"] }), write, 0.25),
  ];
}
