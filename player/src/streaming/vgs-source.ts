/** Plays a `.vgs`. Each worker decodes a group of its own, so that several cores share the work. */

import { DamagedData, PlayerError } from "../decoder/errors.ts";
import { type Header, readHeader } from "../decoder/header.ts";
import { type ByteSource, blobSource, readRange } from "./byte-source.ts";
import { FrameSource } from "./frame-source.ts";
import { GroupDownload } from "./group-download.ts";
import { GroupWorker, type SentFrame } from "./group-worker.ts";
import { httpSource } from "./http-source.ts";
import type { DecodeReply } from "./worker.ts";

const MAX_WORKERS = 4;
/** Requests that a worker holds, so that it is not idle while the page draws. */
const QUEUE = 3;
/** A later group waits while the earlier ones lack more than this, since it would share their bandwidth. */
const MAX_MISSING_BYTES = 4e6;
/** A worker that lags behind the playhead still packs this often. */
const LATE_FRAME_INTERVAL = 3;

export class VgsSource extends FrameSource {
  /** Until it is set, only the bytes of the first wanted frame are fetched. */
  private hasFrame = false;
  private readonly places = new Map<number, { group: number; index: number }>();
  private readonly downloads = new Map<number, GroupDownload>();
  private readonly workers: GroupWorker[];

  /** `frames` chooses some of the file's. */
  static async open(input: string | Blob | ByteSource, frames?: number[]): Promise<VgsSource> {
    const closed = new AbortController();
    const source =
      typeof input === "string"
        ? await httpSource(input, closed.signal)
        : input instanceof Blob
          ? blobSource(input)
          : input;
    try {
      const header = await readHeader((start, end) => readRange(source, start, end, closed.signal));
      return new VgsSource(source, header, closed, frames);
    } catch (error) {
      closed.abort();
      throw error;
    }
  }

  private constructor(
    private readonly source: ByteSource,
    private readonly header: Header,
    private readonly closed: AbortController,
    frames = header.groups.flatMap((group) => group.frames),
  ) {
    super({ name: header.name, fps: header.fps, frames, isContinuous: false });
    header.groups.forEach((entry, group) => {
      for (const [index, number] of entry.frames.entries()) this.places.set(number, { group, index });
      this.expect(Math.max(...entry.splats), header.shDegree);
    });
    const failAll = () => {
      const error = new PlayerError("The decoder could not start: this site must allow blob: workers.");
      for (const group of header.groups.keys()) this.fail(group, error);
    };
    const count = Math.min(MAX_WORKERS, navigator.hardwareConcurrency || 2, header.groups.length);
    this.workers = Array.from(
      { length: count },
      () => new GroupWorker((sent, reply) => this.receive(sent, reply), failAll),
    );
  }

  isBuffering(frame: number): boolean {
    const place = this.places.get(frame);
    return !this.cache.has(frame) && !(place && this.downloads.get(place.group)?.frameBytes(place.index));
  }

  override outageAt(frame: number): Error | undefined {
    return this.isBuffering(frame) ? this.downloads.get(this.places.get(frame)?.group ?? -1)?.outage : undefined;
  }

  dispose(): void {
    this.wanted = [];
    this.closed.abort();
    for (const download of this.downloads.values()) download.cancel();
    for (const worker of this.workers) worker.stop();
  }

  protected work(): void {
    const needed = this.neededByGroup();
    this.download(needed);
    const isSeeking = !this.isPlaying && !this.cache.has(this.wanted[0]); // other workers would slow the one that counts
    const groups = [...needed.keys()].slice(0, isSeeking ? 1 : this.workers.length);
    for (const group of groups) {
      const worker =
        this.workers.find((each) => each.group === group) ?? this.workers.find((each) => !groups.includes(each.group));
      if (worker) this.decode(worker, group, needed.get(group) ?? []);
    }
  }

  /** The indices of the wanted frames that nothing is making yet, with the most urgent group first. */
  private neededByGroup(): Map<number, number[]> {
    const coming = new Set(
      this.workers.flatMap(({ sent }) => sent.filter((each) => each.packs).map((each) => each.number)),
    );
    const needed = new Map<number, number[]>();
    for (const frame of this.hasFrame ? this.wanted : this.wanted.slice(0, 1)) {
      const place = this.places.get(frame);
      if (!place || this.cache.has(frame) || this.errors.has(frame)) continue;
      const indices = needed.get(place.group) ?? [];
      needed.set(place.group, indices);
      if (!coming.has(frame)) indices.push(place.index);
    }
    return needed;
  }

  private download(needed: Map<number, number[]>): void {
    const groupOf = (frame?: number) => this.places.get(frame ?? -1)?.group ?? 0;
    const following = (groupOf(this.wanted.at(-1)) + 1) % this.header.groups.length;
    const ahead = this.hasFrame && this.wanted.length < this.facts.frames.length ? [following] : [];
    const kept = new Set([...this.wanted.map(groupOf), ...ahead]);
    for (const [group, download] of this.downloads) {
      if (kept.has(group)) continue;
      download.cancel();
      this.downloads.delete(group);
    }
    let missing = 0;
    for (const group of kept) {
      const isNeeded = needed.has(group) || ahead.includes(group) || this.downloads.has(group);
      if (!isNeeded || missing > MAX_MISSING_BYTES) continue;
      const download = this.downloads.get(group) ?? this.newDownload(group);
      download.request(this.hasFrame ? undefined : (needed.get(group)?.[0] ?? 0));
      missing += download.missingBytes;
    }
  }

  private newDownload(group: number): GroupDownload {
    const download = new GroupDownload(this.source, this.header.groups[group], this.header.shDegree, () => {
      if (this.downloads.get(group) !== download || this.closed.signal.aborted) return;
      if (download.error) this.fail(group, download.error);
      this.work();
    });
    this.downloads.set(group, download);
    return download;
  }

  private decode(worker: GroupWorker, group: number, indices: number[]): void {
    const download = this.downloads.get(group);
    if (!download?.head || !indices.length) return;
    if (worker.group !== group || worker.next > indices[0]) [worker.group, worker.next] = [group, 0];
    const isAtPlayhead = this.isPlaying && this.places.get(this.wanted[0])?.group === group;
    while (worker.sent.length < QUEUE && worker.next <= Math.max(...indices)) {
      const [index, bytes] = [worker.next, download.frameBytes(worker.next)];
      if (!bytes) return;
      const { number } = download.head.frames[index];
      const isLate = isAtPlayhead && number < this.wanted[0] && !this.cache.has(number);
      const packs = indices.includes(index) || (isLate && index % LATE_FRAME_INTERVAL === 0);
      const [head, spare] = [index ? undefined : download.head, packs ? this.spares.pop() : undefined];
      worker.send(number, { head, bytes: bytes.slice(), packs, spare });
    }
  }

  private receive({ group, number }: SentFrame, { frame, fault, isTooLarge }: DecodeReply): void {
    if (isTooLarge) this.fail(group, new PlayerError(`This device could not decode the take (${fault}).`));
    else if (fault) this.fail(group, new DamagedData(fault));
    else if (frame && !this.errors.has(number)) {
      this.hasFrame = true;
      this.store(number, frame);
    }
    this.work();
  }

  private fail(group: number, cause: Error): void {
    const { frames } = this.header.groups[group];
    if (this.errors.has(frames[0])) return;
    const which = frames.length > 1 ? `Frames ${frames[0]} to ${frames.at(-1)} are` : `Frame ${frames[0]} is`;
    const isDamage = cause instanceof DamagedData;
    const error = isDamage
      ? new PlayerError(`${which} damaged (${cause.message}): copy or export the take again.`)
      : cause;
    for (const frame of frames) {
      this.errors.set(frame, error);
      this.cache.delete(frame);
    }
  }
}
