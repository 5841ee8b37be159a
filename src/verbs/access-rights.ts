import { checkOptionNames } from "../base/arguments.js";
import { Access, accessNames } from "../core/access.js";

/** What a peer may do. Everything is off until asked for. */
export interface RemoteRights {
  readonly remoteRead?: boolean;
  readonly remoteWrite?: boolean;
  readonly remoteAtomic?: boolean;
}

/** `ibv_access_flags`. The device may always read a region on its owner's behalf. */
export interface AccessRights extends RemoteRights {
  /** Lets receives, READs and atomics land here. `remoteWrite` and `remoteAtomic` turn it on. */
  readonly localWrite?: boolean;
}

export const RIGHT_NAMES = accessNames(-1) as (keyof AccessRights)[];

export function rightsToBits(rights: AccessRights): number {
  checkOptionNames("access", rights, RIGHT_NAMES);
  return RIGHT_NAMES.reduce((bits, name) => (rights[name] ? bits | Access[name] : bits), 0);
}

export function bitsToRights(bits: number): AccessRights {
  return Object.fromEntries(accessNames(bits).map((name) => [name, true]));
}
