/** Such as "127.0.0.1:7471" or "[::1]:7471". */
export function formatHostPort(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}
