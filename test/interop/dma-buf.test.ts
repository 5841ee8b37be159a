// softverbs runs in the guest, which has /dev/udmabuf. rxe holds UDP port 4791 there, hence a new network namespace.
import { createHash } from "node:crypto";
import { copyFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { pattern } from "../support/simulation.js";
import { guest, host } from "./support/lab.js";
import { STAGED_PACKAGE, scratchPath } from "./support/paths.js";

const SIZE = 1 << 20;
const OFFSET = 5000;
const DATA = pattern(SIZE - OFFSET);

function staged(name: string, extension: string) {
  const path = scratchPath(extension);
  copyFileSync(new URL(name, import.meta.url), path);
  return path;
}

function writer(data: Uint8Array) {
  const source = scratchPath("bin");
  writeFileSync(source, data);
  return [process.execPath, staged("dma-buf-writer.js", "mjs"), `${STAGED_PACKAGE}/dist/index.js`, source, `${OFFSET}`];
}

function isolated(setup: string, ...command: string[]) {
  return guest("unshare", "--net", "--mount", "sh", "-ec", `ip link set lo up; ${setup}; exec "$@"`, "sh", ...command);
}

test("a peer's WRITE shows in a second mapping of a real dma-buf, and each batch is bracketed with syncs", async () => {
  const spy = scratchPath("so");
  await host(
    "gcc",
    "-shared",
    "-fPIC",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-o",
    spy,
    staged("dma-buf-spy.c", "c"),
  ).succeeds();
  const exporter = ["/usr/bin/python3", staged("dma-buf-exporter.py", "py"), `${SIZE}`];
  const { stdout, stderr } = await isolated(`export LD_PRELOAD=${spy}`, ...exporter, ...writer(DATA)).result;
  const digest = createHash("sha256").update(new Uint8Array(OFFSET)).update(DATA).digest("hex");
  expect(stdout, stderr).toBe(`success\nsuccess\nsame\n${digest}\n`);
  expect(stderr).toMatch(/^(start write\nend write\n)+(start read\nend read\n)+$/);
  const packetsEachWay = DATA.length / 4096;
  expect(stderr.split("start").length).toBeLessThan(packetsEachWay);
});

test("a full disk under a sparse file fails the WRITE, and not the process", async () => {
  const setup = `mount -t tmpfs -o size=4k tmpfs /mnt; truncate -s ${SIZE} /mnt/sparse; exec 3<>/mnt/sparse`;
  expect(await isolated(setup, ...writer(pattern(8192))).result).toMatchObject({
    status: 0,
    stdout: "ERR_RDMA_REMOTE_ACCESS\nERR_RDMA_FLUSHED\ndifferent\n",
    stderr: expect.stringContaining("the disk may be full"),
  });
});
