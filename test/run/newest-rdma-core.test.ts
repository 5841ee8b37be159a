import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { runTwins } from "../support/pairs.js";
import { compileC, hasTools, run, scratchFolder } from "../support/run.js";

describe.runIf(hasTools("micromamba"))("with the newest rdma-core from conda-forge", () => {
  const prefix = `${scratchFolder(afterAll)}/rdma-core`;

  beforeAll(() => {
    const channel = ["--override-channels", "--channel", "conda-forge"];
    execFileSync("micromamba", ["create", "--yes", "--quiet", "--prefix", prefix, ...channel, "rdma-core>=60"]);
  }, 300_000);

  test("its programs load its own library and provider", async () => {
    const { stderr } = await run(["env", "LD_DEBUG=libs", `${prefix}/bin/ibv_devices`]);
    const loaded = stderr.match(/calling init: .*lib(ibverbs\.so|rxe).*/g) ?? [];
    expect(loaded.map((line) => line.includes(prefix))).toEqual([true, true]);
  });

  test.each(["rc", "uc", "ud", "srq"])("ibv_%s_pingpong", async (type) => {
    expect(await runTwins(`${prefix}/bin/ibv_${type}_pingpong -p $PORT -n 100 -c -g 0`)).toMatch(/^100 iters in/m);
  });

  // About one run in a hundred, its client hangs while exiting, with its event thread in rdma_get_cm_event.
  test("rping", { retry: 2, timeout: 20_000 }, async () => {
    const rping = `${prefix}/bin/rping -a 127.0.0.1 -C 3 -V`;
    const { status, stdout } = await run(
      `${rping} -s & until ${rping} -c -v; do kill -0 $! || exit; sleep 0.1; done; wait $!`,
    );
    expect([status, stdout.match(/^ping data/gm)?.length]).toEqual([0, 3]);
  });

  test("FLUSH and ATOMIC WRITE", async () => {
    const source = fileURLToPath(new URL("programs/placement.c", import.meta.url));
    const program = compileC(source, [
      `-I${prefix}/include`,
      `-L${prefix}/lib`,
      `-Wl,-rpath,${prefix}/lib`,
      "-libverbs",
    ]);
    const { stdout, stderr } = await run([program]);
    expect(stdout, stderr).toBe("passed\n");
  });
});
