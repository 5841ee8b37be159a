import { join } from "node:path";

/** Where exec looks for a command, in order. */
export function placesOf(command: string): string[] {
  if (command.includes("/")) return [command];
  return (process.env.PATH ?? "/usr/bin:/bin").split(":").map((folder) => join(folder, command));
}
