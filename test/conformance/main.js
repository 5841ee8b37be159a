// Runs the suite without vitest, and prints lines of JSON: the device's capabilities, then a verdict for each case.
// usage: node test/conformance/main.js '{"device":"rxe0"}' [PATTERN]
import { inspect } from "node:util";
import { openDevice } from "softverbs";
import { CASES, runCase } from "./suite.js";

const deviceOptions = JSON.parse(process.argv[2] ?? "{}");
const wanted = new RegExp(process.argv[3] ?? "");

// It stays open, so that no case pays for probing the device again.
const device = await openDevice(deviceOptions);
console.log(JSON.stringify(device.query().capabilities));

for (const name of CASES.keys()) {
  if (!wanted.test(name)) continue;
  const start = performance.now();
  const failure = await runCase(name, deviceOptions).catch((error) => inspect(error));
  console.log(JSON.stringify({ name, milliseconds: Math.round(performance.now() - start), failure }));
  if (failure !== undefined) process.exitCode = 1;
}
await device.close();
