// Values from verbs.h and rdma_cma.h that only this provider needs. The ABI test holds them against the headers.

export const TRANSPORT_IWARP = 1;
export const GID_TYPE_ROCE_V2 = 2;
export const DEVICE_SRQ_RESIZE = 1 << 13;
export const ATOMIC_NONE = 0;

/** In the order of `enum ibv_fork_status`. */
export const FORK_STATUSES = ["disabled", "enabled", "unneeded"] as const;
