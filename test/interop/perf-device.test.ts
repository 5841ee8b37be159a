import { describe, expect, test } from "vitest";
import { guest, IPV4, softverbs, useDriver } from "./support/lab.js";
import { STAGED_CLI } from "./support/paths.js";

const inGuest = (...args: string[]) => guest(process.execPath, STAGED_CLI, ...args);

/** Runs perf between a system device in the guest and one of ours on the host, and gives the report of both. */
async function perf(guestRole: "client" | "server", device: string, transport: string, line: string) {
  const [op, ...terms] = line.split(" ");
  const linux = (...args: string[]) => inGuest("perf", op, "--json", "--device", device, ...args);
  const ours = (...args: string[]) => softverbs("perf", op, "--json", "--transport", transport, ...args);
  const server = guestRole === "server" ? linux(IPV4.linux, "--listen") : ours(IPV4.ours, "--listen");
  await server.says(/Listening on/);
  const client = guestRole === "server" ? ours(IPV4.linux, ...terms) : linux(IPV4.ours, ...terms);
  const report = JSON.parse(await client.succeeds());
  expect(report).toMatchObject({ op, transport, [guestRole]: { device, address: IPV4.linux } });
  expect(JSON.parse(await server.succeeds())).toMatchObject({ messages: report.messages, verified: report.verified });
  return report;
}

test("perf write --device rxe0 --verify works against our RoCE", async () => {
  const report = await perf("client", "rxe0", "roce", "write --verify --count 100 --qps 2");
  expect(report).toMatchObject({ size: 65_536, messages: 100, verified: true });
});

describe("perf --device siw0 against our iWARP", () => {
  useDriver("siw");

  test("verifies its WRITEs", async () => {
    const report = await perf("client", "siw0", "iwarp", "write --verify --count 100 --qps 2");
    expect(report).toMatchObject({ size: 65_536, messages: 100, verified: true });
  });

  test("is never sent more than it has receives for", async () => {
    expect(await perf("server", "siw0", "iwarp", "send --count 2000 --size 8 --depth 4")).toMatchObject({
      messages: 2000,
    });
  });
});
