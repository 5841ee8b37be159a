// A library process of the soak: a server and a client on RoCE and on iWARP, which does as its parent says.
// Whatever goes wrong is thrown, and ends it.
// usage: node host.js ADDRESS SEED
import { setTimeout as sleep } from "node:timers/promises";
import { listen, listResources, openDevice } from "softverbs";
import { Chance } from "./chance.js";
import { floodHalfOpen, floodWhole } from "./flood.js";
import { count, tally } from "./tally.js";
import { forgiveDeath, serve, Visit } from "./traffic.js";

/** Of a core. */
const CPU_SHARE = 0.08;
const REST_MS = 25;
const LONGEST_REST_MS = 400;

const address = process.argv[2];
const chance = new Chance(Number(process.argv[3]));
const devices = { roce: await openDevice({ address }), iwarp: await openDevice({ address, transport: "iwarp" }) };
const deviceFor = (url) => devices[url.split(":")[0]];

async function startServer(device) {
  const listener = await listen(`rdma://${address}:0`, { device });
  const choices = chance.fork();
  void (async () => {
    for await (const request of listener) void serve(request, choices);
  })();
  return listener.url;
}

let rest = REST_MS;
let usage = process.cpuUsage();
setInterval(() => {
  const { user, system } = process.cpuUsage(usage);
  usage = process.cpuUsage();
  rest = Math.min(LONGEST_REST_MS, Math.max(1, rest * (user + system > CPU_SHARE * 1e6 ? 1.1 : 0.9)));
}, 1000);

let working = false;
let workers = [];
let healings = 0;

async function visit(url, choices, rounds, patience) {
  const device = deviceFor(url);
  const guest = await Visit.open(device, url, choices, patience);
  try {
    for (let i = 0; i < rounds && working; i++) {
      const healingsBefore = healings;
      await guest.round();
      if (device === devices.roce && healings > healingsBefore) count("rounds that outlasted a partition");
      await sleep(rest);
    }
    if (choices.oneIn(4)) await guest.abandon();
  } finally {
    await guest.close();
  }
}

/** Only the parent knows whether a flood excuses it. */
function reportUnanswered(error) {
  if (error.code !== "ERR_RDMA_UNREACHABLE") throw error;
  console.log(JSON.stringify({ "connects crowded out": 1 }));
}

async function churn(url, choices, patience) {
  while (working) {
    const visiting = visit(url, choices.fork(), choices.below(12), patience);
    await visiting.catch(patience ? forgiveDeath : reportUnanswered);
    await sleep(rest);
  }
}

const COMMANDS = {
  listen: () => Promise.all(Object.values(devices).map(startServer)),

  /** To each server, one connection that stays, and one after another that do not. */
  work({ urls, patience = 0 }) {
    working = true;
    workers = urls.map((url) => churn(url, chance.fork(), patience));
    if (!patience) workers.push(...urls.map((url) => visit(url, chance.fork(), Infinity, 0)));
  },

  async stop() {
    working = false;
    devices.roce.faults.set({});
    await Promise.all(workers);
  },

  /** Works with a server that is going to be killed, until it is. */
  async outlive({ url, patience, seed }) {
    await visit(url, new Chance(seed), Infinity, patience).catch((error) => {
      forgiveDeath(error);
      count("connections that lost their server");
    });
  },

  faults: (faults) => devices.roce.faults.set(faults),

  async partition({ milliseconds }) {
    const { faults } = devices.roce;
    const { dropped } = faults.counts();
    faults.portDown();
    await sleep(milliseconds);
    faults.portUp();
    count("packets lost to partitions", faults.counts().dropped - dropped);
    healings++;
  },

  flood: ({ how, url, size, patience }) =>
    how === "whole" ? floodWhole(deviceFor(url), url, size, patience) : floodHalfOpen(url, size, patience),

  tally() {
    const { dropped, duplicated, reordered, corrupted, delayed } = devices.roce.faults.counts();
    return {
      ...tally,
      "packets dropped": dropped - (tally["packets lost to partitions"] ?? 0),
      "packets duplicated": duplicated,
      "packets reordered": reordered,
      "packets corrupted": corrupted,
      "packets delayed": delayed,
    };
  },

  resources: () => Object.values(devices).flatMap((device) => listResources(device)),
};

process.on("message", async ({ id, command, details }) =>
  process.send({ id, answer: await COMMANDS[command](details) }),
);
process.on("disconnect", () => process.exit());
