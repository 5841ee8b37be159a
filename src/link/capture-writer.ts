import { pcapHeader } from "../wire/pcap.js";

/** A pcap file that is being written. A write that fails ends the capture, and not the traffic. */
export class CaptureWriter {
  #isOpen = true;

  /**
   * @param write Takes the next part of the file, and may keep it. If it throws for the header, so does this.
   * @param release Is called once, when nothing more will be written.
   */
  constructor(
    private readonly write: (bytes: Uint8Array) => void,
    private readonly release?: () => void,
  ) {
    try {
      write(pcapHeader());
    } catch (error) {
      this.close();
      throw error;
    }
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  append(records: Uint8Array): void {
    try {
      if (this.#isOpen) this.write(records);
    } catch (error) {
      this.close();
      process.emitWarning(`softverbs has stopped capturing packets, because a write failed: ${error}`);
    }
  }

  close(): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.release?.();
  }
}
