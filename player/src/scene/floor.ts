/** A disc that fades into the background, with the soft shadow of a light overhead. */

import { type Box3, DataTexture, LinearFilter, Mesh, PlaneGeometry, RedFormat, ShaderMaterial, Vector3 } from "three";
import { sizeOf } from "./framing.ts";

const CELLS = 96;
const RADIUS = 1.3; // in subject sizes

const vertexShader = `
varying vec2 place;
void main() {
  place = vec2(uv.x, 1.0 - uv.y);
  gl_Position = projectionMatrix * modelViewMatrix * vec4(position, 1.0);
}`;

const fragmentShader = `
uniform sampler2D shadow;
varying vec2 place;
void main() {
  float fade = 1.0 - smoothstep(0.2, 1.0, 2.0 * distance(place, vec2(0.5)));
  float dark = 0.7 * texture2D(shadow, place).r;
  float grey = 0.3 * fade * (1.0 - dark);
  gl_FragColor = vec4(vec3(0.6 * grey), dark + grey);
}`;

export class Floor extends Mesh<PlaneGeometry, ShaderMaterial> {
  private readonly pixels = new Uint8Array(CELLS * CELLS);
  private readonly shadow = new DataTexture(this.pixels, CELLS, CELLS, RedFormat);
  private subjectSize = 1;

  constructor() {
    const blending = { transparent: true, premultipliedAlpha: true, depthWrite: false };
    super(
      new PlaneGeometry(1, 1).rotateX(-Math.PI / 2),
      new ShaderMaterial({ vertexShader, fragmentShader, ...blending }),
    );
    this.shadow.magFilter = this.shadow.minFilter = LinearFilter;
    this.material.uniforms.shadow = { value: this.shadow };
    this.renderOrder = -1; // under the splats, so that it cuts off no feet
    this.scale.setScalar(1e-9);
  }

  placeUnder(bounds: Box3): void {
    this.subjectSize = sizeOf(bounds);
    bounds.getCenter(this.position).setY(bounds.min.y);
    this.scale.setScalar(2 * RADIUS * this.subjectSize);
  }

  /** Each point adds a blot, wider and fainter the higher it is. */
  drawShadow(points: Vector3[]): void {
    const density = new Float32Array(CELLS * CELLS);
    const local = new Vector3();
    for (const point of points) {
      local.subVectors(point, this.position);
      const height = Math.max(0, local.y) / this.subjectSize;
      const radius = 2 + 6 * Math.min(height, 1);
      const weight = (40 + 700 * Math.exp(-12 * height)) / points.length / radius ** 2;
      const [x, z] = [local.x, local.z].map((offset) => (offset / this.scale.x + 0.5) * CELLS - 0.5);
      for (let row = Math.max(0, Math.ceil(z - radius)); row < Math.min(CELLS, z + radius); row++) {
        for (let column = Math.max(0, Math.ceil(x - radius)); column < Math.min(CELLS, x + radius); column++) {
          density[row * CELLS + column] +=
            weight * Math.max(0, 1 - ((row - z) ** 2 + (column - x) ** 2) / radius ** 2) ** 2;
        }
      }
    }
    this.pixels.set(density.map((each) => 255 * (1 - Math.exp(-each))));
    this.shadow.needsUpdate = true;
  }

  override dispose(): void {
    for (const each of [this.geometry, this.material, this.shadow]) each.dispose();
  }
}
