import { defineConfig } from "vitest/config";

export default defineConfig({
  // Node 20 cannot parse `using`.
  oxc: { target: "es2022" },
  test: {
    // By default one core is left idle, which on a two-core machine is half of it.
    maxWorkers: "100%",
    projects: [
      {
        extends: true,
        test: {
          name: "unit",
          include: ["test/**/*.test.ts"],
          exclude: ["test/interop/**", "test/package/**"],
          execArgv: ["--expose-gc"],
          testTimeout: 60_000,
        },
      },
      {
        extends: true,
        test: {
          name: "interop",
          include: ["test/interop/**/*.test.ts"],
          globalSetup: ["test/interop/support/global-setup.ts"],
          testTimeout: 120_000,
          fileParallelism: false,
        },
      },
      {
        extends: true,
        test: {
          name: "package",
          include: ["test/package/**/*.test.ts"],
          globalSetup: ["test/package/global-setup.ts"],
          testTimeout: 600_000,
        },
      },
    ],
  },
});
