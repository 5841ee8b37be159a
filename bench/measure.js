/** The median, lowest and highest of some numbers. */
export function summarize(samples) {
  const sorted = samples.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return { median: (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2, min: sorted[0], max: sorted.at(-1) };
}

/**
 * Measures the subjects in turn, round after round, so that a change in the machine's load falls on all of them.
 * Resolves to the samples of each, less those that were undefined.
 */
export async function alternate(subjects, rounds, measure) {
  const samples = new Map(subjects.map((subject) => [subject, []]));
  for (let round = 1; round <= rounds; round++) {
    for (const [subject, taken] of samples) {
      const sample = await measure(subject);
      if (sample !== undefined) taken.push(sample);
    }
  }
  return samples;
}
