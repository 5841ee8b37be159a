import type { ProviderCmId } from "../../../core/cm.js";
import { PATH_MTUS } from "../../../core/qp-attributes.js";
import type { Context } from "../../../core/resource.js";
import { decodeIpCmData, PortSpace, portOfServiceId } from "../../../wire/cm-ip.js";
import { type CmMessage, decodeCmMessage, encodeCmMessage, Subject, TRANSPORT_RC } from "../../../wire/cm-messages.js";
import { RejectReason } from "../../../wire/cm-reject.js";
import type { IpAddress } from "../../../wire/ip-address.js";
import { type CmTables, RoceCmId } from "./cm-id.js";
import type { Conversation, ConversationMessage, Verdict } from "./conversation.js";
import { ConversationTable, requestKey } from "./conversation-table.js";
import type { CmHost } from "./host.js";
import { PortTable } from "./port-table.js";

export type { CmHost } from "./host.js";

/** A device's connection manager: it takes what arrives on QP1 to the conversation or the listener that it is for. */
export class ConnectionManager {
  readonly #tables: CmTables;

  constructor(private readonly host: CmHost) {
    const random = (): number => host.random();
    this.#tables = { host, ports: new PortTable(random), conversations: new ConversationTable(random) };
  }

  createId(context: Context): ProviderCmId {
    return new RoceCmId(context, this.#tables);
  }

  /** Keeps no reference to `mad`. Whatever it cannot use, it counts. */
  receive(mad: Uint8Array, source: IpAddress, destination: IpAddress): void {
    const verdict = this.#dispatch(decodeCmMessage(mad), source, destination);
    if (verdict !== "taken") this.host.counters[verdict]++;
  }

  /** A request on a QP proves that the peer got our REP, even if its RTU was lost. */
  firstPacketArrived(qpNum: number): void {
    this.#tables.conversations.byQpNum.get(qpNum)?.confirm();
  }

  #dispatch(message: CmMessage | undefined, peer: IpAddress, local: IpAddress): Verdict {
    if (message === undefined) return "cm_malformed";
    if (message.kind === "SIDR_REQ" || message.kind === "SIDR_REP") return "cm_unexpected";
    const conversation = this.#find(message, peer);
    if (conversation !== undefined) return conversation.receive(message);
    if (message.kind === "REQ") return this.#onRequest(message, peer, local);
    // Answers let a peer stop waiting for a connection that we have forgotten.
    if (message.kind === "REP") this.#refuse(message, RejectReason.invalidCommId, peer, local);
    if (message.kind === "DREQ")
      this.host.sendMad(local, peer, encodeCmMessage({ kind: "DREP", ...answerTo(message) }));
    return "cm_unexpected";
  }

  #find(message: ConversationMessage, peer: IpAddress): Conversation | undefined {
    const { byCommId, byRequest } = this.#tables.conversations;
    if (message.kind === "REQ" || (message.kind === "REJ" && message.remoteCommId === 0)) {
      return byRequest.get(requestKey(peer, message.localCommId));
    }
    const conversation = byCommId.get(message.remoteCommId);
    return conversation?.route.destination.equals(peer) && conversation.matches(message) ? conversation : undefined;
  }

  #onRequest(request: CmMessage<"REQ">, peer: IpAddress, local: IpAddress): Verdict {
    const refuse = (reason: number, verdict: Verdict): Verdict => {
      this.#refuse(request, reason, peer, local);
      return verdict;
    };
    const port = portOfServiceId(PortSpace.tcp, request.serviceId);
    const listener = port === undefined ? undefined : this.#tables.ports.find({ address: local, port });
    if (port === undefined || listener?.state !== "listening") {
      return refuse(RejectReason.invalidServiceId, "cm_unexpected");
    }
    if (request.transportType !== TRANSPORT_RC) return refuse(RejectReason.invalidTransportType, "cm_unexpected");
    if (request.pathMtu === 0 || request.pathMtu > PATH_MTUS.indexOf(this.host.pathMtu) + 1) {
      return refuse(RejectReason.invalidPathMtu, "cm_unexpected");
    }
    const data = decodeIpCmData(request.privateData);
    if (data === undefined) return refuse(RejectReason.unsupported, "cm_malformed");
    return listener.admit(request, data, { address: local, port }, peer) ? "taken" : "cm_backlog_drop";
  }

  /** Rejects without keeping any state, so a flood of these costs no memory. */
  #refuse(message: CmMessage<"REQ" | "REP">, reason: number, peer: IpAddress, local: IpAddress): void {
    const subject = message.kind === "REQ" ? Subject.request : Subject.reply;
    this.host.sendMad(local, peer, encodeCmMessage({ kind: "REJ", ...answerTo(message), subject, reason }));
  }
}

function answerTo(message: ConversationMessage): { transactionId: bigint; localCommId: number; remoteCommId: number } {
  const localCommId = message.kind === "REQ" ? 0 : message.remoteCommId;
  return { transactionId: message.transactionId, localCommId, remoteCommId: message.localCommId };
}
