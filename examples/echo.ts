// Messages in both directions. Give a URL to choose the transport, such as iwarp://127.0.0.1:7472.
import { type ConnectRequest, connect, type Listener, listen } from "softverbs";

async function echo(request: ConnectRequest): Promise<void> {
  await using conn = await request.accept();
  for await (const message of conn) await conn.send(message.data);
}

async function serve(listener: Listener): Promise<void> {
  for await (const request of listener) void echo(request).catch(console.error);
}

await using listener = await listen(process.argv[2] ?? "roce://127.0.0.1:7472");
void serve(listener);

await using conn = await connect(listener.url, { signal: AbortSignal.timeout(10_000) });
for (const word of ["one", "two", "three"]) {
  await conn.send(Buffer.from(word));
  const { data } = await conn.receive();
  console.log(Buffer.from(data).toString());
}
