import type { Random } from "../base/random.js";
import type { Refusal } from "./causes.js";
import type { Memory } from "./memory.js";
import type { Resource } from "./resource.js";
import { bytesBetween, type KeyedAddress, type Segment } from "./segment.js";

/** How many dead keys are remembered, so that a late use can be told what became of its key. */
const REMEMBERED_REVOCATIONS = 1024;

/** A key is a 24-bit index and an 8-bit tag. */
function indexOf(key: number): number {
  return key >>> 8;
}

/** What one key allows. */
export class Grant {
  constructor(
    readonly owner: Resource,
    readonly pd: Resource,
    /** The key, and the addresses that it covers. */
    readonly range: Segment,
    readonly rights: number,
    readonly memory: Memory,
  ) {}

  /** Where in `memory` an address lies. */
  offsetOf(address: KeyedAddress): number {
    return bytesBetween(this.range, address);
  }
}

/** The QP on whose behalf memory is accessed. */
export interface Accessor {
  readonly pd: Resource;
}

/** The keys of one device. Nothing else holds on to registered memory, so revoking a key ends all access at once. */
export class KeyTable {
  readonly #grants = new Map<number, Grant>();
  readonly #revoked = new Map<number, Refusal>();

  constructor(private readonly random: Random) {}

  /** A key that nothing has, and that cannot be guessed from any other. */
  unusedKey(): number {
    for (;;) {
      const key = this.random() | 0;
      if (indexOf(key) !== 0 && !this.#grants.has(indexOf(key)) && !this.#revoked.has(key)) return key;
    }
  }

  grant(grant: Grant): void {
    this.#grants.set(indexOf(grant.range.key), grant);
  }

  revoke(grant: Grant): void {
    this.#grants.delete(indexOf(grant.range.key));
    this.#revoked.set(grant.range.key, { kind: "revokedKey", region: grant.owner.name, how: "deregistered" });
    if (this.#revoked.size <= REMEMBERED_REVOCATIONS) return;
    const [oldest] = this.#revoked.keys();
    this.#revoked.delete(oldest);
  }

  /** The one access check: may `accessor` use `length` bytes, `skip` bytes after `address`, with all of `rights`? */
  check(accessor: Accessor, address: KeyedAddress, skip: number, length: number, rights: number): Grant | Refusal {
    const { key } = address;
    const grant = this.#grants.get(indexOf(key));
    if (grant === undefined || grant.range.key !== key) return this.#revoked.get(key) ?? { kind: "unknownKey", key };
    const { owner, pd, range } = grant;
    if (pd !== accessor.pd) return { kind: "otherPd", region: owner.name, regionPd: pd.name, qpPd: accessor.pd.name };
    const missing = rights & ~grant.rights;
    if (missing !== 0) return { kind: "missingRights", region: owner.name, missing };
    const start = bytesBetween(range, address) + skip;
    if (start < 0 || start + length > range.length) {
      return { kind: "outOfRange", region: owner.name, regionLength: range.length, start };
    }
    const { trouble } = grant.memory;
    return trouble === undefined ? grant : { kind: "memoryLost", region: owner.name, trouble };
  }
}
