import type { ByteSource } from "./byte-source.ts";

interface Piece {
  start: number;
  end: number;
  load: () => Promise<Uint8Array>;
}

/** A file that arrives from start to end. Its pieces stay wherever they are kept, until they are read. */
export class GrowingSource implements ByteSource {
  private readonly pieces: Piece[] = [];
  private isComplete = false;
  private waiting: (() => void)[] = [];

  add(size: number, load: Piece["load"]): void {
    const start = this.pieces.at(-1)?.end ?? 0;
    this.pieces.push({ start, end: start + size, load });
    this.wake();
  }

  finish(): void {
    this.isComplete = true;
    this.wake();
  }

  private wake(): void {
    for (const resolve of this.waiting.splice(0)) resolve();
  }

  async *stream(start: number, end: number, signal: AbortSignal): AsyncIterable<Uint8Array> {
    for (let index = 0, at = start; at < end; index++) {
      while (index === this.pieces.length && !this.isComplete) await new Promise<void>((go) => this.waiting.push(go));
      signal.throwIfAborted();
      const piece = this.pieces.at(index);
      if (!piece) return;
      if (piece.end <= at) continue;
      yield (await piece.load()).subarray(at - piece.start, end - piece.start);
      at = piece.end;
    }
  }
}
