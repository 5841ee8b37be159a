import { RdmaError } from "../../../base/errors.js";
import type { Random } from "../../../base/random.js";
import type { Endpoint } from "../../../core/cm.js";
import type { IpAddress } from "../../../wire/ip-address.js";

/** Linux's default `ip_local_port_range`. */
const FIRST_EPHEMERAL = 32768;
const EPHEMERAL_COUNT = 61000 - FIRST_EPHEMERAL;

interface Binding<Owner> {
  readonly address: IpAddress;
  readonly owner: Owner;
}

/** Who holds which port, in one port space. */
export class PortTable<Owner> {
  readonly #bindings = new Map<number, Binding<Owner>[]>();

  constructor(private readonly random: Random) {}

  /** Returns the port, which is a free one if 0 was asked for. */
  bind({ address, port: wanted }: Endpoint, owner: Owner): number {
    const port = wanted || this.#freePort();
    if (this.find({ address, port }) !== undefined) {
      throw new RdmaError(
        "ERR_RDMA_ADDRESS_IN_USE",
        `RDMA port ${port} is in use on ${address}; close what holds it, or choose another (0 takes a free one)`,
      );
    }
    this.#bindings.set(port, [...(this.#bindings.get(port) ?? []), { address, owner }]);
    return port;
  }

  unbind(port: number, owner: Owner): void {
    const others = this.#bindings.get(port)?.filter((binding) => binding.owner !== owner) ?? [];
    if (others.length > 0) this.#bindings.set(port, others);
    else this.#bindings.delete(port);
  }

  find({ address, port }: Endpoint): Owner | undefined {
    const overlaps = (bound: IpAddress): boolean =>
      bound.isUnspecified || address.isUnspecified || bound.equals(address);
    return this.#bindings.get(port)?.find((binding) => overlaps(binding.address))?.owner;
  }

  #freePort(): number {
    const start = this.random();
    for (let step = 0; step < EPHEMERAL_COUNT; step++) {
      const port = FIRST_EPHEMERAL + ((start + step) % EPHEMERAL_COUNT);
      if (!this.#bindings.has(port)) return port;
    }
    throw new RdmaError(
      "ERR_RDMA_ADDRESS_IN_USE",
      `All ${EPHEMERAL_COUNT} ephemeral RDMA ports are in use; close some connections first`,
    );
  }
}
