/** Version 2's adaptive rANS decoder, and its rows of values. */

// No values are imported: the bundler would then leave the constants as variables, which costs a fifth of the speed.
import type { Sparse } from "./plane-reader.ts";

const SYMBOLS = 64;
const ESCAPE = 63;
const TOTAL = 32768;
// A context: where each symbol's interval starts, the uses left until those are rebuilt, the uses between rebuilds,
// each symbol's count, and the first symbol in each bucket of 256 slots.
const LEFT = 65;
const INTERVAL = 66;
const COUNTS = 67;
const BUCKETS = 131;
const CONTEXT = 259;
const MAGNITUDES = 5;
const PLACE = MAGNITUDES * CONTEXT;
const CLASS = 4 * PLACE;
const LEVEL = 4 * CLASS;

const BOUNDS = Int32Array.of(
  ...Array(13).keys(),
  ...[14, 16, 20, 24, 28, 32, 40, 48, 64, 96],
  ...Array.from({ length: 10 }, (_, doublings) => 128 << doublings),
);
const RAW_BITS = Uint8Array.from(BOUNDS, (bound, rank) => Math.log2(BOUNDS[rank + 1] - bound));
/** By sixteenths of a rank. */
const MAGNITUDE_OFFSETS = Uint16Array.from({ length: 16 * SYMBOLS }, (_, near) => {
  return CONTEXT * [24, 48, 128, 272].filter((bound) => bound <= near).length;
});
export const BITS_SET = Uint8Array.from({ length: SYMBOLS }, (_, mask) => mask.toString(2).replaceAll("0", "").length);

export function newModel(isMatrix: boolean): Uint16Array {
  return new Uint16Array(isMatrix ? CLASS : 16 * LEVEL);
}

/** `previous` is the context used before this one in the plane, or -1. */
function rebuild(model: Uint16Array, at: number, previous: number): void {
  const interval = model[at + INTERVAL];
  let total = 0;
  for (let symbol = 0; symbol < SYMBOLS; symbol++) {
    if (!interval) {
      const width = previous < 0 ? 0 : model[previous + symbol + 1] - model[previous + symbol];
      model[at + COUNTS + symbol] = 1 + (width >> 8);
    }
    total += model[at + COUNTS + symbol];
  }
  const scale = (((TOTAL - SYMBOLS) * TOTAL) / total) | 0;
  for (let symbol = 0, below = 0, bucket = 0; symbol < SYMBOLS; symbol++) {
    const count = model[at + COUNTS + symbol];
    below += count;
    const end = symbol === SYMBOLS - 1 ? TOTAL : symbol + 1 + (Math.imul(below, scale) >> 15);
    model[at + symbol + 1] = end;
    while (bucket << 8 < end) model[at + BUCKETS + bucket++] = symbol;
    if (total > 16384) model[at + COUNTS + symbol] = count - (count >> 1);
  }
  model[at + LEFT] = model[at + INTERVAL] = Math.min(interval + 1 + (interval >> 1), 512);
}

/** The rows that a plane codes, and what chooses their contexts. */
export interface RowContexts {
  count: number;
  rows: Int32Array;
  levels: Uint8Array;
  classes: Uint8Array;
}

export class RansDecoder {
  private readonly words: Uint16Array;
  private wordsRead = 2;
  /** Unsigned, held as int32. */
  private state: number;

  constructor(data: Uint8Array) {
    this.words = new Uint16Array((data.length >> 1) + 2);
    new Uint8Array(this.words.buffer).set(data);
    this.state = this.words[0] | (this.words[1] << 16);
  }

  get bytesRead(): number {
    return 2 * this.wordsRead;
  }

  /** Past the end of the data it reads zeros. The caller checks `bytesRead`. */
  readPlane(model: Uint16Array, contexts: RowContexts, width: number, isMask: boolean, found: Sparse): void {
    const { count, rows, levels, classes } = contexts;
    found.reserve(count * width);
    const { words } = this;
    const { rows: foundRows, indices, values } = found;
    const [magnitudeOffsets, bounds, rawBits, bitsSet] = [MAGNITUDE_OFFSETS, BOUNDS, RAW_BITS, BITS_SET];
    let state = this.state | 0;
    let offset = this.wordsRead | 0;
    let entries = 0;
    let recent = 0;
    let previous = -1;
    for (let index = 0; index < count; index++) {
      const row = rows[index];
      const first = levels[row] * LEVEL + classes[row] * CLASS;
      let largest = 0;
      for (let column = 0; column < width; column++) {
        // No branch depends on a common value, since the processor cannot predict it.
        const hasValue = -largest >> 31;
        const place = (column === 0 ? 0 : column < width - 1 ? 1 : 2) | (3 & hasValue);
        const at = first + place * PLACE + magnitudeOffsets[(recent + 16 * largest) >> (1 & hasValue)];
        if (model[at + LEFT] === 0) rebuild(model, at, previous);
        model[at + LEFT]--;
        previous = at;
        const slot = state & (TOTAL - 1);
        let symbol = model[at + BUCKETS + (slot >> 8)];
        while (model[at + symbol + 1] <= slot) symbol++;
        model[at + COUNTS + symbol] += 16;
        const start = model[at + symbol];
        state = (Math.imul(model[at + symbol + 1] - start, state >>> 15) + slot - start) | 0;
        const isLow = ((state >>> 16) - 1) >> 31;
        state = (state << (16 & isLow)) | (words[offset] & isLow);
        offset -= isLow;
        let value = symbol;
        if (isMask) {
          largest = 3 * bitsSet[symbol];
        } else {
          const rank = (symbol + 1) >> 1;
          largest -= (largest - rank) & ((largest - rank) >> 31);
          value = rank;
          if (rank >= 12) {
            const pieces = symbol === ESCAPE ? 4 : 1;
            const shift = 15 - (symbol === ESCAPE ? 8 : rawBits[rank]);
            value = symbol === ESCAPE ? 0 : bounds[rank];
            for (let piece = 0; piece < pieces; piece++) {
              value = (value + (((state & (TOTAL - 1)) >> shift) << (8 * piece))) | 0;
              state = ((state >>> 15) << shift) | (state & ((1 << shift) - 1));
              if (state >>> 16 === 0) state = (state << 16) | words[offset++];
            }
          }
          const isNegative = (symbol & 1) - 1;
          value = ((value ^ isNegative) - isNegative) | 0;
        }
        foundRows[entries] = row;
        indices[entries] = row * width + column;
        values[entries] = value;
        entries += (value | -value) >>> 31;
      }
      recent += (16 * largest - recent) >> 3;
    }
    this.state = state;
    this.wordsRead = offset;
    found.count = entries;
  }
}
