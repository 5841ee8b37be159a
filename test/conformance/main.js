// Runs the suite without vitest, and prints a line of JSON for each case.
// usage: node test/conformance/main.js '{"device":"rxe0"}' [PATTERN]
import { inspect } from "node:util";
import { CASES, runCase } from "./suite.js";

const deviceOptions = JSON.parse(process.argv[2] ?? "{}");
const wanted = new RegExp(process.argv[3] ?? "");

for (const name of CASES.keys()) {
  if (!wanted.test(name)) continue;
  const start = performance.now();
  const failure = await runCase(name, deviceOptions).catch((error) => inspect(error));
  console.log(JSON.stringify({ name, milliseconds: Math.round(performance.now() - start), failure }));
  if (failure !== undefined) process.exitCode = 1;
}
