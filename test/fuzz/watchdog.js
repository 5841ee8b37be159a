// Told each case's name on stdin as it starts, and an empty line at the end. It is a process of its own so that it can
// name the case in which the fuzzer crashed, or stopped returning to its event loop.
import { createInterface } from "node:readline";

const [fuzzer, hangMs] = process.argv.slice(2).map(Number);
let current = "";
let timer;

for await (const line of createInterface(process.stdin)) {
  current = line;
  clearTimeout(timer);
  timer = setTimeout(() => {
    console.error(`Hung for ${hangMs} ms: ${current}`);
    process.kill(fuzzer, "SIGKILL");
    process.exit();
  }, hangMs);
}
clearTimeout(timer);
if (current !== "") console.error(`Crashed: ${current}`);
