// Bandwidth and latency at each size, for the plots.
import { fiPingpong, perf, ucx, udpStream } from "./contenders.js";

export const SIZES = [8, 512, 4096, 65_536, 2 ** 20];

/** @param newestUcx The folder of conda-forge's UCX, if there is one. */
export function sweeps(newestUcx) {
  const newest = (test, size) => (newestUcx ? [ucx(test, size, newestUcx)] : []);
  const bandwidth = (size) => [
    perf("write", size, { seconds: 1 }),
    ucx("tag_bw", size),
    ...newest("ucp_put_bw", size),
    udpStream(size),
  ];
  const latency = (size) => [
    perf("send", size, { latency: true, seconds: 1 }),
    ucx("tag_lat", size),
    ...newest("tag_lat", size),
    fiPingpong("tcp", size),
    fiPingpong("udp;ofi_rxd", size),
  ];
  return [
    { name: "bandwidth", unit: "GB/s", scale: 1e9, contenders: SIZES.map(bandwidth) },
    { name: "latency", unit: "us for half a round trip", scale: 1, contenders: SIZES.map(latency) },
  ];
}
