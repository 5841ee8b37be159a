import { checkOptionNames } from "../base/arguments.js";
import { RdmaError } from "../base/errors.js";
import { requireCapability } from "../core/capabilities.js";
import type { SignatureFailure } from "../core/protection.js";
import { type RemoteRights, regionRightsToBits } from "../verbs/access-rights.js";
import type { MemoryRegion, ScatterList } from "../verbs/memory-region.js";
import type { ProtectionDomain } from "../verbs/protection-domain.js";
import { RemoteRegion } from "../verbs/remote-region.js";
import { SignatureRegion } from "../verbs/signature-region.js";
import { LIST_OPTION_NAMES, type ListOptions, registerEach, takeList } from "./lists.js";

/** What the peer may do with exposed memory. */
export type ExposedRights = Pick<RemoteRights, "remoteRead" | "remoteWrite">;

/**
 * - fits: one piece of a region that has the rights, so the key is that region's, and opens all of it.
 * - scattered, rights: the list has several pieces, or its region lacks a right.
 * - signature, demanded: the caller asked for protection information, or for `forceRegistration`.
 */
export type ExposureReason = "fits" | "scattered" | "rights" | "signature" | "demanded";

function reasonFor(list: ScatterList, wanted: number, isDemanded: boolean, options: ListOptions): ExposureReason {
  const [first, second] = list.pieces;
  if (first === undefined) return "fits";
  if (options.signature !== undefined) return "signature";
  if (isDemanded || options.forceRegistration) return "demanded";
  if (second !== undefined) return "scattered";
  return wanted & ~first.region.resource.rights ? "rights" : "fits";
}

/** A new region has a random key, where one from a pool would repeat its keys after 256 transfers. */
function registerAfresh(
  list: ScatterList,
  pd: ProtectionDomain,
  rights: ExposedRights,
  options: ListOptions,
): MemoryRegion {
  const device = pd.device.query();
  if (options.signature === undefined && !device.capabilities.signatures) {
    if (list.pieces.length > 1)
      requireCapability(device, "signatures", "one key for several pieces", "expose each by itself");
    return registerEach(list, pd, rights).pieces[0].region;
  }
  const region = pd.allocSignatureMr();
  try {
    region.mapAll(list, options.signature);
    region.resource.registerNow(regionRightsToBits(rights));
    return region;
  } catch (error) {
    region.close();
    throw error;
  }
}

/** Memory that is lent to a peer for one transfer. Close it when the peer has answered. */
export class ExposedMemory implements Disposable {
  /** What to hand to the peer. */
  readonly remote: RemoteRegion;
  /** Whether the key was made for exactly these bytes, and ends with `close`. */
  readonly registered: boolean;
  readonly reason: ExposureReason;
  readonly #region: MemoryRegion | undefined;

  /** @internal */
  constructor(
    pd: ProtectionDomain,
    local: MemoryRegion | ScatterList,
    rights: ExposedRights,
    options: ListOptions,
    isDemanded: boolean,
    private readonly lent: Set<ExposedMemory>,
  ) {
    checkOptionNames("The rights", rights, ["remoteRead", "remoteWrite"]);
    checkOptionNames("expose's options", options, LIST_OPTION_NAMES);
    if (!rights.remoteRead && !rights.remoteWrite) {
      throw new RdmaError("ERR_RDMA_INVALID_ARGUMENT", "expose needs remoteRead, remoteWrite or both");
    }
    const list = takeList(local, options, pd, Boolean(rights.remoteWrite));
    const [piece] = list.pieces;
    this.reason = reasonFor(list, regionRightsToBits(rights), isDemanded, options);
    this.registered = this.reason !== "fits";
    this.#region = this.registered ? registerAfresh(list, pd, rights, options) : undefined;
    this.remote =
      this.#region?.remote ??
      piece?.region.remote.slice(piece.offset, piece.length) ??
      new RemoteRegion({ address: 0n, length: 0, rkey: 0 });
    if (this.registered) lent.add(this);
  }

  /** With a signature: the lowest block that has failed its check since the last call. It outlasts `close`. */
  check(): SignatureFailure | undefined {
    return this.#region instanceof SignatureRegion ? this.#region.resource.takeSignatureFailure() : undefined;
  }

  /** Takes a key of its own back at once. Closing twice is harmless, and so is closing after the peer has invalidated it. */
  close(): void {
    this.#region?.close();
    this.lent.delete(this);
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
