// Compares the bandwidth of RDMA WRITE with that of UCX over TCP, on loopback.

import { Command } from "commander";
import { countParser } from "../dist/cli/flags.js";
import { alternate } from "./measure.js";
import { softverbs, ucx } from "./peers.js";
import { printComparison, printSample } from "./report.js";

const size = 64 * 1024;
const peers = [softverbs({ op: "write", size, seconds: 2 }), ucx({ test: "tag_bw", size, iterations: 60_000 })];

const program = new Command("npm run bench --")
  .option("--rounds <n>", "runs of each program", countParser(1), 5)
  .parse();
try {
  printComparison("64 KiB messages on loopback", await alternate(peers, program.opts().rounds, printSample));
} catch (error) {
  program.error(error.message);
}
