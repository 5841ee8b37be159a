// Who may log in to our iSER target, and what sg3-utils makes of its disk. The transport plays no part, so this is on rxe.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import {
  INITIATOR_NAME,
  login,
  makeImage,
  scratchFile,
  startTarget,
  tryLogin,
  useInitiator,
  watchKernel,
} from "./support/iser.js";
import { guest } from "./support/lab.js";

useInitiator();

/** iscsiadm's exit status for a login that the target has refused to this initiator. */
const LOGIN_AUTH_FAILED = 24;

const run = (command: string) => guest(...command.split(" "));

async function expectSense(command: string, key: string, detail: string): Promise<void> {
  const { status, stdout, stderr } = await run(command).result;
  expect(stdout + stderr).toContain(`Sense key: ${key}\nAdditional sense: ${detail}\n`);
  expect(status).not.toBe(0);
}

test("CHAP admits Linux with the right secret alone", async () => {
  const secret = "a-secret-of-the-lab";
  const target = await startTarget(makeImage(), "--chap-user", "lab", "--chap-secret-file", scratchFile(`${secret}\n`));
  const account = (password: string) =>
    ["authmethod=CHAP", "username=lab", `password=${password}`].map((setting) => `node.session.auth.${setting}`);
  for (const settings of [[], account(`${secret}!`)]) {
    expect((await tryLogin(...settings).result).status).toBe(LOGIN_AUTH_FAILED);
  }
  expect(target.output.stderr).not.toContain("logged in");
  expect(await login(...account(secret))).toHaveLength(1);
});

test("--allow refuses an initiator that it does not name", async () => {
  const target = await startTarget(makeImage(), "--allow", `${INITIATOR_NAME}0`);
  expect((await tryLogin().result).status).toBe(LOGIN_AUTH_FAILED);
  await target.says(/not among the allowed initiators/);
});

test("--allow admits one that it names, and --read-only protects the image from it", async () => {
  const image = scratchFile("kept".repeat(2 ** 18));
  await startTarget(image, "--allow", INITIATOR_NAME, "--read-only");
  const [disk] = await login();
  expect(await run(`blockdev --getro ${disk}`).succeeds()).toBe("1\n");
  const writeOneBlock = `sg_raw --readonly --send=512 --infile=/dev/zero ${disk} 2a 0 0 0 0 0 0 0 1 0`;
  await expectSense(writeOneBlock, "Data Protect", "Write protected");
  expect(await run(`head -c 8 ${disk}`).succeeds()).toBe("keptkept");
  expect(readFileSync(image).includes(0)).toBe(false);
});

test("sg3-utils decodes the disk's pages without complaint, and its sense data", async () => {
  const [, complaints] = await Promise.all([startTarget(makeImage()), watchKernel()]);
  const [disk] = await login();
  for (const [command, expected] of Object.entries({
    sg_inq: /SPC-4.*CmdQue=1.*type: disk.*SOFTVERB.*serial number: \w{16}/s,
    "sg_vpd --all": /designator type: NAA.*Maximum transfer length: 2048 blocks.*Non-rotating/s,
    "sg_modes --all": /SENSE\(10\).*WP=0, DpoFua=1.*Caching.*Control/s,
    "sg_modes --all --six": /SENSE\(6\).*WP=0, DpoFua=1.*Caching.*Control/s,
    sg_opcodes: /Synchronize cache\(10\).*Write\(16\).*Read capacity\(16\)/s,
    "sg_readcap --long": /Number of logical blocks=16384\n.*length=512 bytes/,
  })) {
    expect(await run(`${command} ${disk}`).result).toEqual({
      status: 0,
      stdout: expect.stringMatching(expected),
      stderr: "",
    });
  }
  await expectSense(`sg_raw ${disk} c7 0 0 0 0 0`, "Illegal Request", "Invalid command operation code");
  const readBlock = (number: string) => `sg_raw --request=512 ${disk} 28 0 0 0 ${number} 0 0 1 0`;
  await run(readBlock("3f ff")).succeeds();
  await expectSense(readBlock("40 00"), "Illegal Request", "Logical block address out of range");
  expect(await complaints()).toBe("");
});

test("two sessions share the disk, and each hears once of a LUN reset and of a target reset", async () => {
  const target = await startTarget(makeImage());
  const disks = await login("node.session.nr_sessions=2");
  expect(disks).toHaveLength(2);
  for (const [index, reset] of ["--device", "--target"].entries()) {
    const [one, other] = [disks[index], disks[1 - index]];
    await run(`sg_reset --no-escalate ${reset} ${one}`).succeeds();
    for (const disk of disks)
      await expectSense(`sg_turs ${disk}`, "Unit Attention", "Bus device reset function occurred");
    const script = `sg_turs ${one} && echo ${index} | dd of=${one} conv=sync oflag=direct && dd if=${other} count=1 iflag=direct`;
    expect(await guest("sh", "-c", script).succeeds()).toBe(`${index}\n`.padEnd(512, "\0"));
  }
  expect(target.output.stderr.match(/logged in/g)).toHaveLength(2);
});
