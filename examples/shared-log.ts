// Three clients append to a log in a server's memory. After accepting them, the server's code does nothing.
import { connect, type Listener, listen, RemoteRegion } from "softverbs";

const COUNTER_BYTES = 8;
const ENTRY_BYTES = 16;
const CLIENTS = ["ant", "bee", "cat"];

async function lendLog(listener: Listener): Promise<void> {
  const memory = new Uint8Array(COUNTER_BYTES + CLIENTS.length * ENTRY_BYTES);
  for await (const request of listener) {
    // Each connection has a PD of its own, so each client gets its own key to the same bytes.
    const log = request.pd.regMr(memory, { remoteRead: true, remoteWrite: true, remoteAtomic: true });
    const conn = await request.accept({ privateData: log.remote.toBytes() });
    void conn.closed.then(() => conn.close());
  }
}

async function append(url: string, text: string): Promise<void> {
  await using conn = await connect(url);
  const log = RemoteRegion.fromBytes(conn.privateData);
  const slot = Number(await conn.fetchAdd(log, 1n));
  await conn.write(Buffer.from(text.padEnd(ENTRY_BYTES)), log.slice(COUNTER_BYTES + slot * ENTRY_BYTES, ENTRY_BYTES));
}

async function readEntries(url: string): Promise<string[]> {
  await using conn = await connect(url);
  const entries = RemoteRegion.fromBytes(conn.privateData).slice(COUNTER_BYTES);
  const copy = Buffer.alloc(entries.length);
  await conn.read(copy, entries);
  return copy.toString().trim().split(/ +/);
}

await using listener = await listen(process.argv[2] ?? "roce://127.0.0.1:7473");
void lendLog(listener);

await Promise.all(CLIENTS.map((name) => append(listener.url, name)));
console.log(await readEntries(listener.url));
