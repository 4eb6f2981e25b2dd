/** Version 2's adaptive binary range coder, and its rows of values. This is most of a frame's work. */

// No values are imported: the bundler would then leave the constants as variables, which costs a fifth of the speed.
import type { Sparse } from "./plane-reader.ts";

// A set of contexts: is the value 0, its sign, its exponent in unary, its first two mantissa bits, and the row's flag.
const EXPONENT = 2;
const MANTISSA = 12;
const ROW_FLAG = 39;
const SET = 40;
const MAGNITUDES = 8;
const PLACES = 4;
const CLASSES = 4;
const LEVEL_COUNT = 16;
const ROW_CONTEXTS = PLACES * MAGNITUDES * SET;

/** The offset of the set for a magnitude, which is in sixteenths of a step. */
const SET_OF_MAGNITUDE = Uint16Array.from({ length: 16 * 255 + 1 }, (_, magnitude) => {
  return SET * [1, 4, 10, 24, 64, 192, 640].filter((bound) => bound <= magnitude).length;
});

/** Each context is the probability of a 0 in 16 bits, above 8 that hold its count of uses plus 2. */
export function newModel(isMatrix: boolean): Int32Array {
  return new Int32Array(ROW_CONTEXTS * (isMatrix ? 1 : LEVEL_COUNT * CLASSES)).fill((32768 << 8) | 2);
}

// These take and give plain numbers, so that the coder's state stays in registers. All are unsigned, held as int32,
// and none has a branch, since the processor cannot predict the bit.
const boundOf = (range: number, context: number) => Math.imul(range >>> 16, context >> 8);
const bitAt = (code: number, bound: number) => +(code >>> 0 >= bound >>> 0);
const narrowed = (range: number, bound: number, bit: number) => bound ^ ((bound ^ (range - bound)) & -bit);

function adapted(context: number, bit: number): number {
  const rate = 31 - Math.clz32(context & 255);
  const zero = context >> 8;
  return context + (((((65536 - zero) >> rate) & (bit - 1)) - ((zero >> rate) & -bit)) << 8) + +((context & 255) < 129);
}

/** The rows that a plane codes, and what chooses their contexts. */
export interface RowContexts {
  count: number;
  rows: Int32Array;
  levels: Uint8Array;
  /** It rises by 2 in each row that has a value. */
  activities: Uint8Array;
  classOfActivity: Uint8Array;
}

export class RangeDecoder {
  bytesRead = 4;
  private code = 0;
  private range = -1;

  constructor(private readonly data: Uint8Array) {
    for (let at = 0; at < 4; at++) this.code = (this.code << 8) | data[at];
  }

  /** Past the end of the data it reads zeros. The caller checks `bytesRead`. */
  readPlane(model: Int32Array, contexts: RowContexts, width: number, found: Sparse): void {
    const { count, rows, levels, activities, classOfActivity } = contexts;
    found.reserve(count * width);
    const { data } = this;
    const { rows: foundRows, indices, values } = found;
    const setOfMagnitude = SET_OF_MAGNITUDE;
    let code = this.code | 0;
    let range = this.range | 0;
    let offset = this.bytesRead | 0;
    let bound = 0;
    let bit = 0;
    let entries = 0;
    let recent = 0;
    for (let at = 0; at < count; at++) {
      const row = rows[at];
      const first = (levels[row] * CLASSES + classOfActivity[activities[row]]) * ROW_CONTEXTS;
      const quiet = first + setOfMagnitude[recent];
      let largest = 0;
      // Column -1 is the flag for whether the row has any values.
      let set = width > 1 ? quiet + ROW_FLAG : quiet;
      for (let column = width > 1 ? -1 : 0; column < width; column++) {
        bound = boundOf(range, model[set]);
        bit = bitAt(code, bound);
        code = (code - (bound & -bit)) | 0;
        range = narrowed(range, bound, bit);
        for (; !(range >>> 24); range <<= 8) code = (code << 8) | data[offset++];
        model[set] = adapted(model[set], bit);
        if (column < 0) {
          if (!bit) break;
          set = quiet;
        } else if (bit) {
          let exponent = -1; // the sign comes first, and its context is the one before the exponent's
          let isNegative = 0;
          for (; exponent < 31; exponent++) {
            const index = set + EXPONENT + Math.min(exponent, 9);
            bound = boundOf(range, model[index]);
            bit = bitAt(code, bound);
            code = (code - (bound & -bit)) | 0;
            range = narrowed(range, bound, bit);
            for (; !(range >>> 24); range <<= 8) code = (code << 8) | data[offset++];
            model[index] = adapted(model[index], bit);
            if (exponent < 0) isNegative = bit;
            else if (!bit) break;
          }
          let magnitude = 1;
          for (let place = 0; place < exponent; place++) {
            const index = set + MANTISSA + 3 * Math.min(exponent, 9) - 4 + (magnitude & 3);
            bound = place < 2 ? boundOf(range, model[index]) : range >>> 1;
            bit = bitAt(code, bound);
            code = (code - (bound & -bit)) | 0;
            range = narrowed(range, bound, bit);
            for (; !(range >>> 24); range <<= 8) code = (code << 8) | data[offset++];
            if (place < 2) model[index] = adapted(model[index], bit);
            magnitude = (magnitude << 1) | bit;
          }
          foundRows[entries] = row;
          indices[entries] = row * width + column;
          values[entries++] = (magnitude ^ -isNegative) + isNegative;
          largest = Math.max(largest, Math.min(magnitude >>> 0, 255));
          set = first + 3 * MAGNITUDES * SET + setOfMagnitude[(recent + 16 * largest) >> 1];
        } else if (largest === 0) {
          set = quiet + (column + 2 < width ? 1 : 2) * MAGNITUDES * SET;
        }
      }
      activities[row] += 2 * +(largest > 0);
      recent += (16 * largest - recent) >> 2;
    }
    this.code = code;
    this.range = range;
    this.bytesRead = offset;
    found.count = entries;
  }
}
