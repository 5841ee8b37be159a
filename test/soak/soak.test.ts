import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { hasTools, SANITIZED, startProgram } from "../support/run.js";

const MAIN = fileURLToPath(new URL("main.js", import.meta.url));

// AddressSanitizer cannot start under a memory cap.
test.runIf(!SANITIZED && hasTools("cc", "/usr/include/rdma/rdma_cma.h"))(
  "a short soak loses no byte, completion, resource or memory",
  { timeout: 300_000 },
  async () => {
    const { status, stdout, stderr } = await startProgram([process.execPath, MAIN, "--duration=3s", "--seed=1"]).result;
    expect(status, stdout + stderr).toBe(0);
  },
);
