import type { Command } from "commander";
import { TRACKED_KINDS, type TrackedKind } from "../inspect/census.js";
import type { ResourceQuery } from "../inspect/resources.js";
import { choiceParser, countParser } from "./flags.js";

interface ResFlags extends ResourceQuery {
  readonly device?: string;
  readonly json?: boolean;
}

async function res(kind: TrackedKind | undefined, { device, json = false, ...query }: ResFlags): Promise<void> {
  const { showResources } = await import("./inspect/show-resources.js");
  await showResources({ kind, ...query }, device, json);
}

export function addResCommand(program: Command): void {
  program
    .command("res")
    .summary("list the resources of running devices")
    .description("List the resources of your runs' devices, of library devices that are exposed, and of listable ones.")
    .argument("[kind]", `one of ${TRACKED_KINDS.join(", ")} (default: all)`, choiceParser(TRACKED_KINDS))
    .option("--device <which>", "only the devices with this name, address or pid")
    .option("--pid <pid>", "only what this process owns", countParser(0))
    .option("--ctx <id>", "only this context, and what it owns", countParser(0))
    .option("--pd <id>", "only this PD, and what is in it", countParser(0))
    .option("--keys", "add keys and iovas, if the device is yours")
    .option("--json", "print JSON")
    .action(res);
}
