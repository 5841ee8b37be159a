import { describe, expect, test } from "vitest";
import { guest, IPV4, softverbs, useDriver } from "./support/lab.js";
import { STAGED_CLI } from "./support/paths.js";

describe.each([
  ["rxe", "roce"],
  ["siw", "iwarp"],
] as const)("perf on Linux's %s", (driver, transport) => {
  useDriver(driver);

  test(`verifies its WRITEs to our ${transport} device`, async () => {
    const device = `${driver}0`;
    const perf = ["perf", "write", IPV4.ours, "--verify", "--json"];
    const server = softverbs(...perf, "--listen", "--transport", transport);
    await server.says(/Listening on/);
    const client = guest(process.execPath, STAGED_CLI, ...perf, "--device", device, "--count", "100", "--qps", "2");
    const report = { transport, size: 65_536, messages: 100, verified: true, client: { device, address: IPV4.linux } };
    for (const end of [client, server]) expect(JSON.parse(await end.succeeds())).toMatchObject(report);
  });
});
