import { expect, test } from "vitest";
import { hasTools, run, scratchFolder } from "../support/run.js";

const SUITE = "/usr/share/doc/rdma-core/tests";

/** Linux's rxe passes 87. Ten more need `device/net` in sysfs, which it does not have. */
const LEAST_PASSES = 97;

// Debian ships the suite gzipped. The modules for other vendors' hardware cannot be imported without it.
test.runIf(hasTools(SUITE, "/usr/bin/python3"))(
  "rdma-core's own test suite passes, unmodified",
  async () => {
    const script = `cp -rL ${SUITE} . && cd tests && gunzip *.gz && rm test_mlx5* test_efa* test_cuda* &&
      /usr/bin/python3 run_tests.py -v --dev rxe0`;
    const { status, stderr } = await run(script, { cwd: scratchFolder(), flags: ["--quiet"] });
    const [ran, skipped] = [/^Ran (\d+) tests/m, /^OK \(skipped=(\d+)\)/m].map((line) =>
      Number(line.exec(stderr)?.[1]),
    );
    expect(status, stderr).toBe(0);
    console.log(`rdma-core's suite: ${ran - skipped} pass, ${skipped} skip`);
    expect(ran - skipped).toBeGreaterThanOrEqual(LEAST_PASSES);
  },
  400_000,
);
