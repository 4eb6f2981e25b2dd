/** The performers' skeletons, drawn over the splats. */

import { Color, CylinderGeometry, Group, InstancedMesh, Matrix4, MeshBasicMaterial, Quaternion, Vector3 } from "three";

/** What the player reads of the JSON that `volucap-gs skeleton` writes, with Y up. */
export interface SkeletonData {
  hierarchy: { name: string; parent: string | null }[];
  frames: Record<string, { id: number; joints: Record<string, number[]>; confidence: Record<string, number> }[]>;
}

const COLOURS = [0x28ff28, 0xffbe46, 0x5ab4ff, 0xff6edc];
const HIDDEN = 0xff3232;
const LOW_CONFIDENCE = 0.3;
const [MAX_RADIUS, RADIUS_A_LENGTH] = [0.01, 0.08];
const UP = new Vector3(0, 1, 0);

export class SkeletonObject extends Group {
  private data?: SkeletonData;
  private bones?: InstancedMesh<CylinderGeometry, MeshBasicMaterial>;

  get isLoaded(): boolean {
    return this.data !== undefined;
  }

  load(data: SkeletonData): void {
    this.dispose();
    const performers = Object.values(data.frames).reduce((most, poses) => Math.max(most, poses.length), 0);
    const material = new MeshBasicMaterial({ depthTest: false, transparent: true });
    const bone = new CylinderGeometry(0.5, 1, 1, 6).translate(0, 0.5, 0);
    this.bones = new InstancedMesh(bone, material, performers * data.hierarchy.length);
    Object.assign(this.bones, { count: 0, renderOrder: 1, frustumCulled: false });
    this.add(this.bones);
    this.data = data;
  }

  show(frame: number): void {
    const { data, bones } = this;
    if (!data || !bones) return;
    bones.count = 0;
    for (const { id, joints, confidence } of data.frames[Math.floor(frame)] ?? []) {
      for (const { name, parent } of data.hierarchy) {
        if (!parent) continue;
        const start = new Vector3(...joints[parent]);
        const span = new Vector3(...joints[name]).sub(start);
        const radius = Math.min(MAX_RADIUS, RADIUS_A_LENGTH * span.length());
        const scale = new Vector3(radius, span.length(), radius);
        const turn = new Quaternion().setFromUnitVectors(UP, span.normalize());
        const colour = confidence[name] < LOW_CONFIDENCE ? HIDDEN : COLOURS[(id - 1) % COLOURS.length];
        bones.setMatrixAt(bones.count, new Matrix4().compose(start, turn, scale));
        bones.setColorAt(bones.count++, new Color(colour));
      }
    }
    for (const each of [bones.instanceMatrix, bones.instanceColor]) if (each) each.needsUpdate = true;
  }

  override dispose(): void {
    for (const each of [this.bones?.geometry, this.bones?.material, this.bones?.removeFromParent()]) each?.dispose();
    [this.data, this.bones] = [undefined, undefined];
  }
}
