/** How often each thing has happened in this process. */
export const tally = {};

export function count(what, times = 1) {
  tally[what] = (tally[what] ?? 0) + times;
}

export function sum(tallies) {
  const total = {};
  for (const [what, times] of tallies.flatMap(Object.entries)) total[what] = (total[what] ?? 0) + times;
  return total;
}
