import { availableParallelism, cpus } from "node:os";

const toGigabytes = (bytes) => Number((bytes / 1e9).toFixed(2));

export function printSample({ round, name, sample }) {
  console.error(`Round ${round}: ${name}, ${toGigabytes(sample)} GB/s`);
}

/** Prints a table of results, and how the first compares with each of the others. */
export function printComparison(title, results) {
  console.log(`${title}, in GB/s, on ${availableParallelism()} x ${cpus()[0].model}, Node ${process.version}`);
  const toRow = ({ name, median, min, max }) => [
    name,
    { median: toGigabytes(median), min: toGigabytes(min), max: toGigabytes(max) },
  ];
  console.table(Object.fromEntries(results.map(toRow)));
  const [ours, ...others] = results;
  for (const other of others) console.log(`${ours.name} / ${other.name}: ${(ours.median / other.median).toFixed(2)}`);
}
