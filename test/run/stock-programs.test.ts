import { describe, expect, test } from "vitest";
import { runPair, runTwins } from "../support/pairs.js";
import { hasTools, run, SANITIZED } from "../support/run.js";

describe.runIf(hasTools("ibv_devinfo", "ibv_rc_pingpong"))("rdma-core's examples", () => {
  test("ibv_devinfo shows one active RoCE device, with the limits", async () => {
    const { status, stdout } = await run(["ibv_devinfo", "-v"]);
    expect([status, stdout.match(/hca_id:.*/g)]).toEqual([0, ["hca_id:\trxe0"]]);
    for (const line of [
      /PORT_ACTIVE/,
      /link_layer:\s+Ethernet/,
      /max_qp:\s+65536/,
      /GID\[ {2}3\]:\s+::ffff:127.0.0.1, RoCE v2/,
    ]) {
      expect(stdout).toMatch(line);
    }
  });

  test.each(
    ["rc", "uc", "ud", "srq"].flatMap((type) => [
      [type, "-g 0"],
      [type, "-g 1 -e"],
    ]),
  )("ibv_%s_pingpong %s", async (type, flags) => {
    expect(await runTwins(`ibv_${type}_pingpong -p $PORT -n 200 -c ${flags}`)).toMatch(/^200 iters in/m);
  });

  test.each(["-o", "-N", "-s 300000"])("ibv_rc_pingpong %s", async (flags) => {
    expect(await runTwins(`ibv_rc_pingpong -p $PORT -n 20 -c -g 3 ${flags}`)).toMatch(/^20 iters in/m);
  });

  test("long messages also pass through /proc/self/mem, where process_vm_writev is not allowed", async () => {
    const env = { SOFTVERBS_DISABLE: "process_vm" };
    expect(await runTwins("ibv_rc_pingpong -p $PORT -n 20 -c -g 0 -s 300000", { env })).toMatch(/^20 iters in/m);
  });

  test("addressing by LID alone is refused, with the cure", async () => {
    const failure = await runTwins("ibv_rc_pingpong -p $PORT").catch((error) => error);
    expect(failure.message).toMatch(/softverbs: .*ibv_modify_qp: RoCE has no LIDs.* -g 0/);
  });
});

describe.runIf(hasTools("ib_write_bw"))("perftest", () => {
  const operations = ["write", "read", "send", "atomic"];
  const ROW = /^ *\d+ +\d+ +[\d.]+ +[\d.]+/m;

  test.each([
    ...operations.flatMap((name) => [`${name}_bw`, `${name}_bw -q 8`, `${name}_lat`]),
    "send_bw -c UD",
    "write_bw -c UC",
  ])("ib_%s", async (tool) => {
    expect(await runTwins(`ib_${tool} -F -n 200 -p $PORT`)).toMatch(ROW);
  });
});

// ASan reports that its server crashes after each test, in rdma_destroy_qp of an id with no QP.
test.runIf(!SANITIZED && hasTools("qperf"))("qperf", async () => {
  const tests = ["rc_bw", "rc_lat", "rc_rdma_read_bw", "rc_rdma_write_lat", "rc_fetch_add_mr", "ver_rc_compare_swap"];
  const output = await runPair("qperf -lp $PORT", `qperf 127.0.0.1 -lp $PORT -cm1 -t 1 ${tests.join(" ")} quit`, {
    // It deallocates a PD that is still in use, which Linux refuses too.
    flags: ["--quiet"],
  });
  expect(output.match(/(bw|latency|msg_rate) += /g)).toHaveLength(tests.length);
});

test.runIf(hasTools("fi_pingpong")).each(["msg", "rdm", "dgram"])("fi_pingpong over verbs, %s", async (endpoint) => {
  const command = `fi_pingpong -p verbs -e ${endpoint} -I 50 -S 1024 -c`;
  expect(await runPair(`${command} -B $PORT`, `${command} -P $PORT 127.0.0.1`)).toMatch(/^1k +50 +=50/m);
});

// With ASan's allocator, UCX 1.13 crashes in its own uct_ib_md_close.
test.runIf(!SANITIZED && hasTools("ucx_perftest")).each(["tag_bw", "ucp_put_bw"])(
  "ucx_perftest %s over rc_verbs",
  async (name) => {
    const client = `ucx_perftest 127.0.0.1 -p $PORT -t ${name} -s 65536 -n 200 -w 10`;
    const output = await runPair("ucx_perftest -p $PORT", client, { env: { UCX_TLS: "rc_verbs,ud_verbs" } });
    expect(output).toMatch(/^Final: +200 /m);
  },
);

test.runIf(hasTools("ibv_rc_pingpong"))(
  "a QP that is refused for good is explained, unlike libfabric's probes",
  async () => {
    const failure = await runTwins("ibv_rc_pingpong -g 0 -r 20000 -p $PORT").catch((error) => error);
    expect(failure.message).toMatch(/softverbs: .*ibv_create_qp: maxRecvWr is 20000, past the limit of 16384/);
  },
);
