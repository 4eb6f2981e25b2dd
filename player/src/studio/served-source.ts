/** Frames that the server reads one at a time: PLYs, or samples of a 4D model. */

import { FrameSource } from "../streaming/frame-source.ts";
import { requestSplats } from "./api.ts";

const AT_ONCE = 2;

export class ServedSource extends FrameSource {
  private readonly coming = new Set<number>();

  isBuffering(): boolean {
    return false; // any frame can be skipped
  }

  dispose(): void {
    this.wanted = [];
  }

  protected work(): void {
    for (const number of this.wanted) {
      if (this.coming.size >= AT_ONCE) return;
      if (!(this.cache.has(number) || this.errors.has(number) || this.coming.has(number))) void this.fetch(number);
    }
  }

  private async fetch(number: number): Promise<void> {
    this.coming.add(number);
    try {
      const frame = await requestSplats(`splats?frame=${number}`);
      this.expect(frame.count, frame.shDegree);
      this.store(number, frame);
    } catch (error) {
      this.errors.set(number, error as Error);
    }
    this.coming.delete(number);
    this.work();
  }
}
