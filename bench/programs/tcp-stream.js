// A bare node:net stream of 64 KiB writes. The server prints the bytes a second.
import { once } from "node:events";
import { connect, createServer } from "node:net";

const [host, localAddress] = process.argv.slice(2);
const PORT = 7471;
const WARM_UP_MS = 1000;
const MEASURED_MS = 1000;

if (localAddress) {
  const socket = connect({ host, port: PORT, localAddress });
  const block = Buffer.alloc(65_536, 1);
  for (const end = performance.now() + WARM_UP_MS + MEASURED_MS; performance.now() < end; ) {
    if (!socket.write(block)) await once(socket, "drain");
  }
  socket.end();
} else {
  const server = createServer().listen(PORT, host);
  const [socket] = await once(server, "connection");
  const start = performance.now() + WARM_UP_MS;
  let bytes = 0;
  socket.on("data", ({ length }) => {
    if (performance.now() >= start) bytes += length;
  });
  await once(socket, "end");
  console.log(bytes / ((performance.now() - start) / 1000));
  server.close();
}
