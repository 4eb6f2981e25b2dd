/** A `.vgs` from a static host, by ranges if it has them. */

import { PlayerError } from "../decoder/errors.ts";
import { type ByteSource, bytesOf } from "./byte-source.ts";

const FIRST_RANGE_BYTES = 2 ** 16; // holds most headers, and the first group's table

const unreachable = () =>
  new PlayerError(
    location.protocol === "file:"
      ? "This page streams its take, so it needs a web server. Export a single .html to open by a double click."
      : "The take could not be downloaded: check the connection.",
  );

async function* chunksOf(response: Response): AsyncGenerator<Uint8Array> {
  const reader = response.body?.getReader(); // Safari's streams are not iterable
  try {
    for (let read = await reader?.read(); read?.value; read = await reader?.read()) yield read.value;
  } catch {
    throw unreachable();
  } finally {
    reader?.cancel().catch(() => {});
  }
}

async function request(url: string, signal: AbortSignal, range?: string): Promise<Response> {
  const response = await fetch(url, { headers: range ? { Range: `bytes=${range}` } : {}, signal }).catch(() => {
    throw unreachable();
  });
  if (response.status === 416) return new Response(null, { status: 206 }); // past the file's end
  if (!response.ok) throw new PlayerError(`The server did not give the take (HTTP ${response.status}).`);
  return response;
}

/** For a server without ranges. It reads on from where it was, and asks again for anything earlier. */
class SequentialSource implements ByteSource {
  private chunks?: AsyncGenerator<Uint8Array>;
  /** The latest chunk, and its place in the file. */
  private chunk: Uint8Array = new Uint8Array(0);
  private offset = 0;
  private lastTurn = Promise.resolve();

  constructor(
    private readonly request: () => Promise<Response>,
    first: Response,
  ) {
    this.chunks = chunksOf(first);
  }

  async *stream(start: number, end: number, signal: AbortSignal): AsyncIterable<Uint8Array> {
    const before = this.lastTurn;
    let endTurn = () => {};
    this.lastTurn = new Promise((resolve) => {
      endTurn = resolve;
    });
    try {
      await before;
      signal.throwIfAborted();
      yield* this.read(start, end, signal);
    } finally {
      endTurn();
    }
  }

  private async *read(start: number, end: number, signal: AbortSignal): AsyncIterable<Uint8Array> {
    if (start < this.offset || !this.chunks) {
      await this.chunks?.return(undefined);
      [this.chunks, this.chunk, this.offset] = [undefined, new Uint8Array(0), 0];
      this.chunks = chunksOf(await this.request());
    }
    for (const { chunks } = this; !signal.aborted; ) {
      const chunkEnd = this.offset + this.chunk.length;
      if (chunkEnd > start) yield this.chunk.subarray(Math.max(0, start - this.offset), end - this.offset);
      if (chunkEnd >= end) return;
      this.chunks = undefined; // if it fails, the next read asks again
      const { value } = await chunks.next();
      this.chunks = chunks;
      if (!value) return;
      [this.chunk, this.offset] = [value, chunkEnd];
    }
  }
}

export async function httpSource(url: string, closed: AbortSignal): Promise<ByteSource> {
  const response = await request(url, closed, `0-${FIRST_RANGE_BYTES - 1}`);
  const sequential = (first: Response) => new SequentialSource(() => request(url, closed), first);
  if (response.status !== 206) return sequential(response);
  const first = await bytesOf(response);
  return {
    async *stream(start, end, signal) {
      if (start < first.length) yield first.subarray(start, end);
      const from = Math.max(start, first.length);
      if (from >= end || first.length < FIRST_RANGE_BYTES) return;
      const rest = await request(url, signal, `${from}-${end - 1}`);
      yield* rest.status === 206 ? chunksOf(rest) : sequential(rest).stream(from, end, signal);
    },
  };
}
