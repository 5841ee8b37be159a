// Preloaded into each long-lived process, the daemon too. Whoever connects to SOAK_PROBE is told its gauges.
import { createServer } from "node:net";
import { readGauges } from "./gauges.js";

createServer(async (socket) => socket.end(JSON.stringify(await readGauges())))
  .listen(process.env.SOAK_PROBE)
  .unref();
