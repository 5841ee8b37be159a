import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { eventually, guest, host, IPV4, linuxListens, NETWORKS, type Network, softverbs } from "./support/lab.js";
import { dropPackets, every } from "./support/loss.js";
import { SHARE } from "./support/paths.js";

/** A port of its own for each run, so that nothing left of one can answer the next. */
let lastPort = 7400;

function underRun({ ours }: Network, ...command: string[]) {
  return softverbs("run", "--address", ours, "--", ...command);
}

function tcpListens(start: typeof host | typeof guest, port: number): Promise<string> {
  return start("sh", "-c", `until ss -Hltn sport = ${port} | grep -q .; do sleep 0.1; done`).succeeds();
}

/** Gives the output of a client in the guest, which is rejected until our server listens. */
function onceAccepted(...command: string[]): Promise<string> {
  return eventually(() => guest(...command).succeeds());
}

describe.each(NETWORKS)("rping under run, over $family", (network) => {
  const rping = (role: string, address: string, port: number) =>
    `rping ${role} -a ${address} -p ${port} -C 5 -S 9000 -vV`.split(" ");
  const rounds = (text: string) => text.match(/rdma-ping-\d+/g)?.length;

  test("is a client of Linux", async () => {
    const port = ++lastPort;
    const linux = guest(...rping("-s", network.linux, port));
    await linuxListens(port);
    expect(rounds(await underRun(network, ...rping("-c", network.linux, port)).succeeds())).toBe(5);
    expect(rounds(await linux.succeeds())).toBe(5);
  });

  test("serves Linux", async () => {
    const port = ++lastPort;
    const ours = underRun(network, ...rping("-s", network.ours, port));
    expect(rounds(await onceAccepted(...rping("-c", network.ours, port)))).toBe(5);
    expect(rounds(await ours.succeeds())).toBe(5);
  });
});

describe.each(["ib_write_bw", "ib_read_bw", "ib_send_lat"])("%s under run", (tool) => {
  const RESULT = /^ 8192 +100 /m;

  describe.each([
    { setup: "TCP", usesCm: false },
    { setup: "rdma_cm", usesCm: true },
  ])("connected by $setup", ({ usesCm }) => {
    const perftest = (port: number, gidIndex: number) =>
      `${tool} -F -s 8192 -n 100 -p ${port} ${usesCm ? "-R" : `-x ${gidIndex}`}`.split(" ");

    // With -R, the server listens anew only after telling the client to connect, and a rejected client crashes.
    // With the REJ lost, the client's CM asks again instead.
    beforeEach(async () => {
      if (usesCm) await dropPackets({ fromLinux: every("REJ"), toLinux: every("REJ") });
    });

    test("is a client of Linux", async () => {
      const port = ++lastPort;
      const linux = guest(...perftest(port, IPV4.gidIndex));
      await (usesCm ? linuxListens(port) : tcpListens(guest, port));
      expect(await underRun(IPV4, ...perftest(port, 0), IPV4.linux).succeeds()).toMatch(RESULT);
      expect(await linux.succeeds()).toMatch(RESULT);
    });

    test("serves Linux", async () => {
      const port = ++lastPort;
      const ours = underRun(IPV4, ...perftest(port, 0));
      if (!usesCm) await tcpListens(host, port);
      expect(await guest(...perftest(port, IPV4.gidIndex), IPV4.ours).succeeds()).toMatch(RESULT);
      expect(await ours.succeeds()).toMatch(RESULT);
    });
  });
});

test("without --address, Linux is out of reach, and the user is told the cure", async () => {
  const { stderr } = await softverbs("run", "--", "rping", "-c", "-a", IPV4.linux, "-C", "1").result;
  expect(stderr).toContain("RDMA_CM_EVENT_ADDR_ERROR");
  expect(stderr).toMatch(/rdma_resolve_addr: .*--address/);
});

describe("what test/run expects of rdma_cm is what Linux does", () => {
  const expected = new URL("../run/rdma-cm-on-linux/", import.meta.url);
  const program = `${SHARE}/rdma-cm`;
  beforeAll(() => {
    const source = fileURLToPath(new URL("../run/programs/rdma-cm.c", import.meta.url));
    execFileSync("gcc", ["-o", program, source, "-lrdmacm", "-libverbs"]);
  });

  test.for(readdirSync(expected).map((name) => basename(name, ".txt")))("%s", async (name) => {
    const text = readFileSync(new URL(`${name}.txt`, expected), "utf8");
    expect(await guest(program, name, IPV4.linux).succeeds()).toBe(text);
  });
});
