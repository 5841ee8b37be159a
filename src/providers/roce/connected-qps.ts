import type { IpAddress } from "../../wire/ip-address.js";
import type { Path, RoceQp } from "./roce-qp.js";

/** A connected QP's packets do not name it, so it is found by the QP that they go to. */
export class ConnectedQps {
  readonly #byPeerQpNum = new Map<number, Set<RoceQp>>();

  add(qp: RoceQp, { destQpNum }: Path): void {
    const namesakes = this.#byPeerQpNum.get(destQpNum) ?? new Set();
    this.#byPeerQpNum.set(destQpNum, namesakes.add(qp));
  }

  delete(qp: RoceQp, { destQpNum }: Path): void {
    const namesakes = this.#byPeerQpNum.get(destQpNum);
    if (namesakes?.delete(qp) && namesakes.size === 0) this.#byPeerQpNum.delete(destQpNum);
  }

  sendingTo(destination: IpAddress, destQpNum: number): RoceQp | undefined {
    for (const qp of this.#byPeerQpNum.get(destQpNum) ?? []) if (qp.path?.destination.equals(destination)) return qp;
    return undefined;
  }
}
