// Results as Markdown and as plots, and their place in docs/performance.md.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, release } from "node:os";
import { fileURLToPath } from "node:url";
import { summarize } from "./measure.js";
import { SIZES } from "./sweeps.js";

const inDocs = (name) => fileURLToPath(new URL(`../docs/${name}`, import.meta.url));

export const round = (value) => Number(value.toPrecision(3));

export function table(header, rows) {
  return [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

export function machine() {
  return `${availableParallelism()} x ${cpus()[0].model}, Linux ${/\d+\.\d+/.exec(release())}, Node ${process.versions.node}`;
}

const column = (samples, name) => summarize(samples.map((sample) => sample[name]));

export function targetTable(rows, samplesOf) {
  const cells = (contender, { unit, scale }) => {
    const samples = samplesOf.get(contender);
    const { median, min, max } = column(samples, "value");
    const cost = `${Math.round(column(samples, "peakBytes").max / 2 ** 20)} MiB, ${column(samples, "cores").median.toFixed(1)}`;
    return [contender.name, `${round(median / scale)} ${unit} (${round(min / scale)} to ${round(max / scale)})`, cost];
  };
  const lines = rows.map((row) => {
    const { ours, against, atLeast, atMost } = row;
    const ratio = column(samplesOf.get(ours), "value").median / column(samplesOf.get(against), "value").median;
    const isMet = atMost === undefined ? ratio >= atLeast : ratio <= atMost;
    const target = `${atMost === undefined ? `at least ${atLeast}` : `at most ${atMost}`}${isMet ? "" : ": **missed**"}`;
    return [row.work, ratio.toFixed(2), target, ...cells(ours, row), ...cells(against, row)];
  });
  return table(
    [
      "Work",
      "Ratio",
      "Target",
      "Ours",
      "Median (range)",
      "Memory, cores",
      "Against",
      "Median (range)",
      "Memory, cores",
    ],
    lines,
  );
}

/** One panel for each network, with a line for each contender, whose bars are the range. */
export function plot({ name, unit, scale, contenders }, samplesByNetwork) {
  const panels = [...samplesByNetwork].map(([network, samplesOf]) => {
    const lines = contenders[0].map(
      (contender, index) => `'-' with yerrorlines lw 2 title '${contender.name}' lc ${index + 1}`,
    );
    const points = contenders[0].map((_, index) =>
      SIZES.flatMap((size, at) => {
        const samples = samplesOf.get(contenders[at][index]).filter(Boolean);
        if (samples.length === 0) return [];
        const { median, min, max } = column(samples, "value");
        return `${size} ${median / scale} ${min / scale} ${max / scale}\n`;
      }).join(""),
    );
    return `set title '${network.name}'\nplot ${lines.join(", ")}\n${points.join("e\n")}e`;
  });
  const input = `
    set terminal svg size 960,400 noenhanced background 'white' font 'sans-serif,12'
    set output '${inDocs(`${name}.svg`)}'
    set logscale xy; set grid; set key ${name === "latency" ? "top left" : "bottom right"}
    set xrange [4:2097152]; set xtics ('8 B' 8, '512 B' 512, '4 KiB' 4096, '64 KiB' 65536, '1 MiB' 1048576)
    set ylabel '${unit}'
    set multiplot layout 1,2
    ${panels.join("\n")}`;
  execFileSync("gnuplot", { input });
}

/** Replaces what stands between the page's two comments with that name. */
export function writeSection(name, text) {
  const page = inDocs("performance.md");
  const section = new RegExp(`(<!-- ${name} -->\\n)[^]*?(<!-- /${name} -->)`);
  writeFileSync(
    page,
    readFileSync(page, "utf8").replace(section, (_, start, end) => `${start}${text}\n${end}`),
  );
}
