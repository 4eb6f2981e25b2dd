/** One frame of splats in a three.js scene, drawn by Spark. */

import { ExtSplats, SparkRenderer, type SparkRendererOptions, SplatMesh, utils } from "@sparkjsdev/spark";
import { type Box3, Group, Vector3 } from "three";
import { type PackedFrame, textureCount, textureOf } from "../streaming/packing.ts";

const HEADROOM = 1.15; // growing compiles Spark's shaders again
const SH_TEXTURES = ["sh1Texture", "sh2Texture", "sh3TextureA", "sh3TextureB"] as const;

/** Spark, set to draw splats as they were trained. A scene needs one, however many takes it holds. */
export function createSparkRenderer(options: SparkRendererOptions): SparkRenderer {
  const asTrained = { preBlurAmount: 0.3, blurAmount: 0, maxStdDev: 3, maxPixelRadius: 4096, sortRadial: false };
  return new SparkRenderer({ ...asTrained, accumExtSplats: true, enableLod: false, ...options });
}

export class SplatObject extends Group {
  private mesh?: SplatMesh;
  private splats?: ExtSplats;
  private arrays: Uint32Array[] = [];
  private shown = 0;

  /** The frame is copied. Splats outside `crop` are hidden. */
  show(frame: PackedFrame, crop?: Box3): void {
    const textures = textureCount(frame.shDegree);
    if (this.arrays.length !== textures || this.arrays[0].length < 4 * frame.count)
      this.allocate(frame.count, textures);
    const [mesh, splats] = [this.mesh as SplatMesh, this.splats as ExtSplats];
    for (const [index, array] of this.arrays.entries()) array.set(textureOf(frame, index));
    this.shown = splats.numSplats = frame.count;
    if (crop) this.hideOutside(crop);
    for (const texture of [...splats.textures, ...SH_TEXTURES.map((name) => splats.extra[name]?.value)]) {
      if (texture) texture.needsUpdate = true;
    }
    mesh.updateMappingVersion(); // deaths shift the rows, so the frame must wait for its own sort
  }

  /** The centres of up to `count` of the more opaque splats on show, spread evenly. */
  sample(count: number): Vector3[] {
    const points: Vector3[] = [];
    if (!this.shown) return points;
    const [words, centres] = [this.arrays[0], new Float32Array(this.arrays[0].buffer)];
    const stride = 4 * Math.ceil(this.shown / count);
    for (let at = 0; at < 4 * this.shown; at += stride) {
      if (utils.fromHalf(words[at + 3]) > 0.1) points.push(new Vector3().fromArray(centres, at));
    }
    return points;
  }

  override dispose(): void {
    this.mesh?.removeFromParent().dispose();
    [this.mesh, this.splats, this.arrays, this.shown] = [undefined, undefined, [], 0];
  }

  private allocate(count: number, textures: number): void {
    this.dispose();
    const { maxSplats } = utils.getTextureSize(Math.ceil(HEADROOM * count) + 1);
    this.arrays = Array.from({ length: textures }, () => new Uint32Array(4 * maxSplats));
    const [shapes, colours, sh1, sh2, sh3a, sh3b] = this.arrays;
    this.splats = new ExtSplats({ extArrays: [shapes, colours], extra: { sh1, sh2, sh3a, sh3b } });
    this.mesh = new SplatMesh({ extSplats: this.splats, raycastable: false });
    this.add(this.mesh);
  }

  private hideOutside(crop: Box3): void {
    const [words, centres, centre] = [this.arrays[0], new Float32Array(this.arrays[0].buffer), new Vector3()];
    for (let at = 0; at < 4 * this.shown; at += 4) {
      if (!crop.containsPoint(centre.fromArray(centres, at))) words[at + 3] = 0;
    }
  }
}
