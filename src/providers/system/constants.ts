// Values from verbs.h and rdma_cma.h that core/ does not have already. The ABI test holds them against the headers.

export const TRANSPORT_IWARP = 1;
export const LINK_LAYER_ETHERNET = 2;
export const PORT_ACTIVE = 4;
export const GID_TYPE_ROCE_V2 = 2;
export const DEVICE_SRQ_RESIZE = 1 << 13;
export const ATOMIC_NONE = 0;
export const SrqMask = { maxWr: 1, limit: 2 } as const;
export const QpTypeCode = { rc: 2, uc: 3, ud: 4 } as const;
export const PortSpaceCode = { tcp: 0x0106, udp: 0x0111 } as const;

/** In the order of `enum ibv_fork_status`. */
export const FORK_STATUSES = ["disabled", "enabled", "unneeded"] as const;

/** `enum ibv_event_type`. */
export const EventCode = {
  cqErr: 0,
  qpFatal: 1,
  qpReqErr: 2,
  qpAccessErr: 3,
  commEst: 4,
  sqDrained: 5,
  deviceFatal: 8,
  portActive: 9,
  portErr: 10,
  srqLimitReached: 15,
  qpLastWqeReached: 16,
} as const;

/** `enum rdma_cm_event_type`. */
export const CmEventCode = {
  addrResolved: 0,
  addrError: 1,
  routeResolved: 2,
  routeError: 3,
  connectRequest: 4,
  connectResponse: 5,
  connectError: 6,
  unreachable: 7,
  rejected: 8,
  established: 9,
  disconnected: 10,
  deviceRemoval: 11,
  timewaitExit: 15,
} as const;
