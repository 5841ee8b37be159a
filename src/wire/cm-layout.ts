import { viewOf } from "../base/bytes.js";
import { IpAddress } from "./ip-address.js";

/** How one field is kept in a message. */
export interface Field<Value> {
  read(view: DataView): Value;
  write(view: DataView, value: Value): void;
}

export type Layout = Readonly<Record<string, Field<unknown>>>;

/** The values of a layout's fields, by name. */
export type Fields<Of extends Layout> = { readonly [Name in keyof Of]: ReturnType<Of[Name]["read"]> };

/**
 * An unsigned integer, placed as in the specification's tables: `bit` counts from the top of `byte`.
 * No field there crosses a 32-bit word.
 */
export function uint(byte: number, bit: number, width: number): Field<number> {
  const word = byte & ~3;
  const shift = 32 - (8 * (byte - word) + bit) - width;
  const mask = -1 >>> (32 - width);
  return {
    read: (view) => ((view.getUint32(word) >>> shift) & mask) >>> 0,
    write: (view, value) => view.setUint32(word, view.getUint32(word) | ((value & mask) << shift)),
  };
}

export function uint64(byte: number): Field<bigint> {
  return { read: (view) => view.getBigUint64(byte), write: (view, value) => view.setBigUint64(byte, value) };
}

export function gid(byte: number): Field<IpAddress> {
  return { read: (view) => IpAddress.read(view, byte), write: (view, value) => value.write(view, byte) };
}

/** A run of bytes. It reads as a copy, and a short value leaves zeroes after it. */
export function bytes(byte: number, length: number): Field<Uint8Array> & { readonly length: number } {
  const window = (view: DataView): Uint8Array => new Uint8Array(view.buffer, view.byteOffset + byte, length);
  return { length, read: (view) => window(view).slice(), write: (view, value) => window(view).set(value) };
}

export function readFields<Of extends Layout>(layout: Of, message: Uint8Array): Fields<Of> {
  const view = viewOf(message);
  return Object.fromEntries(Object.entries(layout).map(([name, field]) => [name, field.read(view)])) as Fields<Of>;
}

/** Fills in a zeroed message. Fields that are left out stay zero. */
export function writeFields<Of extends Layout>(layout: Of, message: Uint8Array, values: Partial<Fields<Of>>): void {
  const view = viewOf(message);
  for (const [name, field] of Object.entries(layout)) if (values[name] !== undefined) field.write(view, values[name]);
}
