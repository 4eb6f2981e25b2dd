/** Packs splats as Spark's `ExtSplats` holds them. Its own functions take several times as long. */

import { coefficientCount } from "../decoder/layout.ts";
import { DC } from "../decoder/sh.ts";
import type { Splats } from "../decoder/values.ts";

/** `textureCount` arrays, one after another, each with four words a splat. */
export interface PackedFrame {
  count: number;
  shDegree: number;
  buffer: ArrayBuffer;
}

export const textureCount = (shDegree: number): number => [2, 3, 4, 6][shDegree];
export const packedBytes = (count: number, shDegree: number): number => 16 * count * textureCount(shDegree);

export function textureOf({ buffer, count }: PackedFrame, texture: number): Uint32Array {
  return new Uint32Array(buffer, 16 * count * texture, 4 * count);
}

/** Reuses `spare` if it is large enough. */
export function newPackedFrame(count: number, shDegree: number, spare?: ArrayBuffer): PackedFrame {
  const bytes = packedBytes(count, shDegree);
  return {
    count,
    shDegree,
    buffer: spare && spare.byteLength >= bytes ? spare : new ArrayBuffer(packedBytes(count + (count >> 4), shDegree)),
  };
}

/** A float32's bits as a float16's. Tiny values become 0, and huge ones the largest. */
function half(bits: number): number {
  const magnitude = ((bits & 0x7fffffff) + 0x1000 - 0x38000000) >> 13;
  return ((bits >> 16) & 0x8000) | (magnitude < 0x400 ? 0 : Math.min(magnitude, 0x7bff));
}

const floats = new Float32Array(4);
const floatBits = new Int32Array(floats.buffer);
const bitsOf = (array: Float32Array) => new Int32Array(array.buffer, array.byteOffset, array.length);

const LOGIT_STEPS = 512;
const MAX_LOGIT = 16;
const OPACITIES = bitsOf(
  Float32Array.from({ length: 2 * MAX_LOGIT * LOGIT_STEPS + 1 }, (_, at) => {
    return 1 / (1 + Math.exp(MAX_LOGIT - at / LOGIT_STEPS));
  }),
).map(half);

/** The axis in 10 and 10 bits of an octahedral map, under the angle in 12. */
function quaternionWord(w: number, x: number, y: number, z: number): number {
  const cosine = Math.min(1, Math.abs(w));
  // Abramowitz and Stegun's 4.4.45: within a fifth of the angle's step.
  const halfAngle =
    Math.sqrt(1 - cosine) * (1.5707288 + cosine * (-0.2121144 + cosine * (0.074261 - 0.0187293 * cosine)));
  const scale = (1 - 2 * +(w < 0)) / (Math.abs(x) + Math.abs(y) + Math.abs(z) + 1e-30);
  const fold = +(z * scale < 0) * Math.abs(z * scale);
  const u = x * scale + fold * (1 - 2 * +(x * scale < 0));
  const v = y * scale + fold * (1 - 2 * +(y * scale < 0));
  return ((halfAngle * (8190 / Math.PI) + 0.5) << 20) | ((511.5 * v + 512) << 10) | (511.5 * u + 512);
}

function packShapes(splats: Splats, first: number, frame: PackedFrame): void {
  const { count, means, quatsWxyz: quats, opacityLogits, sh } = splats;
  const [words, centres] = [new Int32Array(frame.buffer), new Float32Array(frame.buffer)];
  const [scales, stride, second] = [bitsOf(splats.logScales), 3 * coefficientCount(splats.shDegree), 4 * frame.count];
  const [colour, colourBits, opacities] = [floats, floatBits, OPACITIES];
  for (let row = 0, at = 4 * first; row < count; row++, at += 4) {
    for (let axis = 0; axis < 3; axis++) {
      centres[at + axis] = means[3 * row + axis];
      colour[axis] = 0.5 + DC * sh[row * stride + axis];
    }
    const step = ((opacityLogits[row] + MAX_LOGIT) * LOGIT_STEPS + 0.5) | 0;
    words[at + 3] = opacities[Math.min(Math.max(step, 0), opacities.length - 1)];
    words[second + at] = half(colourBits[0]) | (half(colourBits[1]) << 16);
    words[second + at + 1] = half(colourBits[2]) | (half(scales[3 * row]) << 16);
    words[second + at + 2] = half(scales[3 * row + 1]) | (half(scales[3 * row + 2]) << 16);
    words[second + at + 3] = quaternionWord(quats[4 * row], quats[4 * row + 1], quats[4 * row + 2], quats[4 * row + 3]);
  }
}

const MANTISSA_SCALES = Float64Array.from({ length: 32 }, (_, exponent) => 255 / 2 ** (exponent - 15));

/** A word for each coefficient above DC: three magnitudes of 8 bits, their signs, and a shared exponent. */
function packSh({ count, shDegree, sh }: Splats, first: number, frame: PackedFrame): void {
  const [words, bits, scales] = [new Int32Array(frame.buffer), bitsOf(sh), MANTISSA_SCALES];
  const coefficients = coefficientCount(shDegree);
  for (let k = 0; k < coefficients - 1; k++) {
    let at = 4 * ((2 + (k >> 2)) * frame.count + first) + (k & 3);
    for (let row = 0, from = 3 * k + 3; row < count; row++, from += 3 * coefficients, at += 4) {
      const red = bits[from];
      const green = bits[from + 1];
      const blue = bits[from + 2];
      const largest = larger(larger(red & 0x7f800000, green & 0x7f800000), blue & 0x7f800000);
      const exponent = Math.min(larger((largest >> 23) - 111, 0), 31);
      const scale = scales[exponent];
      const signs = (red >>> 31) | ((green >>> 31) << 1) | ((blue >>> 31) << 2);
      words[at] =
        (Math.abs(sh[from]) * scale + 0.5) |
        ((Math.abs(sh[from + 1]) * scale + 0.5) << 8) |
        ((Math.abs(sh[from + 2]) * scale + 0.5) << 16) |
        (((exponent << 3) | signs) << 24);
    }
  }
}

/** `Math.max` would branch, and unpredictably. */
function larger(a: number, b: number): number {
  return a - ((a - b) & ((a - b) >> 31));
}

/** Writes `splats`, whose quaternions are unit ones, to the frame's rows from `first` on. */
export function packSplats(splats: Splats, first: number, frame: PackedFrame): void {
  packShapes(splats, first, frame);
  packSh(splats, first, frame);
}
