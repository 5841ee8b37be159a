import table from "text-table";
import { printable } from "../../base/printable.js";

type Cell = string | number | readonly string[] | undefined;

/** Indented, to stand under a title. */
export function formatTable(rows: readonly (readonly Cell[])[]): string {
  return table(rows.map((row) => ["", ...row.map((cell) => printable(String(cell ?? "")) || "-")]));
}

/** One line. JSON.stringify alone leaves some of the characters that a terminal obeys. */
export function formatJson(value: unknown): string {
  return JSON.stringify(value).replace(/\p{Cc}/gu, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
}
