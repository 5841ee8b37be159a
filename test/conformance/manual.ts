import { readFileSync } from "node:fs";

export const MANUAL = readFileSync(new URL("../../docs/providers.md", import.meta.url), "utf8");

/** One column of the table of features. A cell that begins with neither "yes" nor "no" gives undefined. */
export function documentedCapabilities(provider: string): Record<string, boolean | undefined> {
  const [table] = MANUAL.match(/^\| Capability \|.*\n(\|.*\n)+/m) ?? [""];
  const [heads, , ...rows] = table
    .trim()
    .split("\n")
    .map((line) => line.split("|").map((cell) => cell.trim().replaceAll("`", "")));
  const column = heads.indexOf(provider);
  return Object.fromEntries(rows.map((row) => [row[1], { yes: true, no: false }[row[column].split(/\W/)[0]]]));
}
