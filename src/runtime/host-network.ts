import type { Counters } from "../base/counters.js";
import { isRdmaError, RdmaError } from "../base/errors.js";
import { secureRandom } from "../base/random.js";
import type { Link } from "../link/link.js";
import { UdpLink } from "../link/udp-link.js";
import { sourceAddressFor } from "../native/interfaces.js";
import { IpAddress } from "../wire/ip-address.js";
import { RealClock } from "./clock.js";
import type { Driver } from "./driver.js";
import { type LinkOptions, Network } from "./network.js";

/** This machine's sockets and clock. */
class HostNetwork extends Network {
  #watchesExit = false;

  protected sourceFor(destination: IpAddress): IpAddress {
    try {
      return IpAddress.parse(sourceAddressFor(String(destination)));
    } catch (cause) {
      if (isRdmaError(cause, "ERR_RDMA_NO_ADDON")) throw cause;
      const message = `This machine has no route to ${destination}; check the address, and \`ip route get\` for it`;
      throw new RdmaError("ERR_RDMA_UNREACHABLE", message, { cause });
    }
  }

  protected attach(address: IpAddress, { socketBufferSize }: LinkOptions, counters: Counters): Link {
    if (!this.#watchesExit) process.once("exit", () => this.#sayGoodbye());
    this.#watchesExit = true;
    return new UdpLink({ address, counters, socketBufferSize });
  }

  protected runAllBut(driver: Driver): void {
    if (this.devices.size === 1) return;
    for (const other of this.devices.values()) if (other.driver !== driver) other.driver.turn();
  }

  /** A kernel tells the peers of a process that ends. Here the process must do it itself. */
  #sayGoodbye(): void {
    for (const { driver } of this.devices.values()) {
      for (const context of driver.engine.registry.contexts) {
        for (const id of context.resources.cm_id) id.destroy();
      }
      driver.turn();
    }
  }
}

export const hostNetwork: Network = new HostNetwork(new RealClock(), secureRandom);
