import type { FaultCounts, FaultOptions } from "../link/fault-link.js";
import type { Lease } from "../runtime/network.js";
import { FaultRule, type FaultRuleOptions, type RuleOwner } from "./fault-rule.js";

/** @internal */
export interface FaultsHost {
  readonly lease: Lease;
  checkOpen(): void;
  onRuleError(error: unknown): void;
}

/** Makes a device's network a bad one, for all who have the device open. */
export class DeviceFaults {
  readonly #host: FaultsHost;
  readonly #owner: RuleOwner;

  /** @internal */
  constructor(host: FaultsHost) {
    this.#host = host;
    this.#owner = { link: host.lease.faults, rules: new Set(), onError: host.onRuleError };
  }

  /** Replaces the random faults: those left out stop, so `set({})` stops them all. Rules stay. */
  set(faults: FaultOptions): void {
    this.#host.checkOpen();
    this.#owner.link.faults = faults;
  }

  /** Adds a rule. Every rule sees every packet; if several choose one, the oldest has its way. */
  add(rule: FaultRuleOptions): FaultRule {
    this.#host.checkOpen();
    return new FaultRule(rule, this.#owner);
  }

  /** A snapshot of what rules, chance and a port that was down have done. */
  counts(): FaultCounts {
    return { ...this.#owner.link.counts };
  }

  /** Pulls the cable: every packet is lost, and every opening of the device gets a "portError" event. */
  portDown(): void {
    this.#host.checkOpen();
    this.#host.lease.setPortState("down");
  }

  /** Plugs it in again, with a "portActive" event. */
  portUp(): void {
    this.#host.checkOpen();
    this.#host.lease.setPortState("active");
  }

  /** @internal */
  closeRules(): void {
    for (const rule of this.#owner.rules) rule.close();
  }
}
