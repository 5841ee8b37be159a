// What a run and its daemon say to each other. Both are of one version, and of one user.
import { closeSync } from "node:fs";
import type { UnixSocket } from "../../native/unix-socket.js";
import type { MachineDeviceOptions, TapOptions } from "../../runtime/machine-device.js";

/** The fd at which a new daemon finds its control socket, already listening. */
export const LISTENER_FD = 3;

/** What Linux allows, less what would need quoting. */
export const DEVICE_NAME = /^\w[\w.-]{0,62}$/;

export interface RunSettings extends TapOptions {
  /** What the run's programs call the device. */
  readonly name: string;
  readonly quiet: boolean;
  readonly check?: boolean;
  /** Whether other users may list the device's resources while the run lasts. */
  readonly listable?: boolean;
  readonly device: MachineDeviceOptions;
}

export type ToDaemon =
  | { readonly type: "join"; readonly settings: RunSettings }
  /** The run's command has ended. */
  | { readonly type: "leave" };

export type ToRun =
  /** The device is ready. `run` is the value for SOFTVERBS_RUN. */
  | { readonly type: "welcome"; readonly run: string }
  | { readonly type: "refusal"; readonly text: string }
  | { readonly type: "note"; readonly text: string }
  /** Of --check. It fails the run. */
  | { readonly type: "finding"; readonly text: string }
  /** One of the run's programs has opened the device. */
  | { readonly type: "opened"; readonly pid: number }
  /** After the last run's, the daemon's exit closes the connection. */
  | { readonly type: "farewell"; readonly last: boolean };

const buffer = Buffer.alloc(64 * 1024);

/** One JSON value to each message. What the other end has no room for is lost. */
export class ControlConnection<Incoming, Outgoing> {
  onMessage: (message: Incoming) => void = () => {};
  onClose = (): void => {};

  constructor(private readonly socket: UnixSocket) {
    socket.watch(() => this.read());
  }

  send(message: Outgoing): void {
    if (!this.socket.closed) this.socket.send(Buffer.from(JSON.stringify(message)));
  }

  close(): void {
    if (this.socket.closed) return;
    this.socket.close();
    this.onClose();
  }

  /** Takes one message, if one waits. */
  read(): void {
    const message = this.socket.receive(buffer);
    if (message === undefined) return;
    for (const fd of message.fds) closeSync(fd);
    const value = parse(message.bytes.length);
    if (value === undefined) this.close();
    else this.onMessage(value as Incoming);
  }
}

/** Undefined at the end of the connection, and for nonsense. */
function parse(length: number): unknown {
  try {
    return JSON.parse(buffer.toString("utf8", 0, length)) ?? undefined;
  } catch {
    return undefined;
  }
}
