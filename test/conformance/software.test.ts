import { describe, test } from "vitest";
import { CASES, runCase } from "./suite.js";

describe.each(["roce", "iwarp"])("our %s", (transport) => {
  for (const name of CASES.keys()) test(name, () => runCase(name, { transport }));
});
