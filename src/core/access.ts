/** Access rights, with the values of `ibv_access_flags`. */
export const Access = {
  none: 0,
  localWrite: 1,
  remoteWrite: 2,
  remoteRead: 4,
  remoteAtomic: 8,
} as const;

export const REMOTE_ACCESS = Access.remoteWrite | Access.remoteRead | Access.remoteAtomic;

export function accessNames(rights: number): string[] {
  return Object.entries(Access).flatMap(([name, bit]) => (rights & bit ? [name] : []));
}
