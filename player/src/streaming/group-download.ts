/** One group's bytes as they arrive. A frame can be decoded before the frames after it are there. */

import { check, PlayerError } from "../decoder/errors.ts";
import { checkWholeGroup, type GroupHead, headBytes, readGroupHead } from "../decoder/group.ts";
import type { GroupEntry } from "../decoder/header.ts";
import type { ByteSource } from "./byte-source.ts";

// A phone's connection comes and goes, so a group is asked for as long as it is wanted.
const FIRST_RETRY_MS = 300;
const RETRY_MS = 2000;

export class GroupDownload {
  head?: GroupHead;
  error?: Error;
  /** Why no bytes are coming just now. */
  outage?: Error;
  private bytes = new Uint8Array(0);
  private received = 0;
  private isBusy = false;
  private readonly cancelled = new AbortController();

  constructor(
    private readonly source: ByteSource,
    private readonly entry: GroupEntry,
    private readonly shDegree: number,
    private readonly onProgress: () => void,
  ) {}

  get missingBytes(): number {
    return this.error ? 0 : this.entry.bytes - this.received;
  }

  /** Undefined until they have arrived. */
  frameBytes(index: number): Uint8Array | undefined {
    const frame = this.head?.frames[index];
    return frame && frame.end <= this.received ? this.bytes.subarray(frame.start, frame.end) : undefined;
  }

  /** Without `lastFrame`, the whole group. */
  request(lastFrame?: number): void {
    const end =
      lastFrame === undefined ? this.entry.bytes : (this.head?.frames[lastFrame].end ?? headBytes(this.entry));
    if (this.isBusy || this.error || (this.head && end <= this.received)) return;
    this.isBusy = true;
    this.downloadWithRetries(Math.min(end, this.entry.bytes))
      .catch((error) => {
        this.error = error;
      })
      .then(() => {
        this.isBusy = false;
        this.onProgress();
      });
  }

  cancel(): void {
    this.cancelled.abort();
  }

  private async downloadWithRetries(end: number): Promise<void> {
    for (let failures = 0; ; failures++) {
      try {
        return await this.download(end);
      } catch (error) {
        if (!(error instanceof PlayerError) || this.cancelled.signal.aborted) throw error;
        if (failures) this.outage = error;
        await new Promise((resolve) => setTimeout(resolve, failures ? RETRY_MS : FIRST_RETRY_MS));
      }
    }
  }

  private async download(end: number): Promise<void> {
    const { entry } = this;
    for await (const chunk of this.source.stream(
      entry.start + this.received,
      entry.start + end,
      this.cancelled.signal,
    )) {
      this.outage = undefined;
      this.store(chunk);
      if (this.received >= headBytes(entry)) this.head ??= readGroupHead(this.bytes, entry, this.shDegree);
      if (this.received === entry.bytes) checkWholeGroup(this.bytes);
      this.onProgress();
    }
    check(this.received === end && this.head !== undefined, "the file is cut short");
  }

  /** The whole size is allocated only once the group's own table agrees with it. */
  private store(chunk: Uint8Array): void {
    const end = this.received + chunk.length;
    if (end > this.bytes.length) {
      const before = this.bytes;
      this.bytes = new Uint8Array(this.head ? this.entry.bytes : end);
      this.bytes.set(before);
    }
    this.bytes.set(chunk, this.received);
    this.received = end;
  }
}
