/** The median, lowest and highest of some numbers. */
export function summarize(samples) {
  const sorted = samples.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return { median: (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2, min: sorted[0], max: sorted.at(-1) };
}

/** Runs the peers in turn, round after round, so that a change in the machine's load falls on all of them. */
export async function alternate(peers, rounds, onSample) {
  const samples = peers.map(() => []);
  for (let round = 1; round <= rounds; round++) {
    for (const [index, peer] of peers.entries()) {
      const sample = await peer.run();
      samples[index].push(sample);
      onSample({ round, name: peer.name, sample });
    }
  }
  return peers.map(({ name }, index) => ({ name, ...summarize(samples[index]) }));
}
