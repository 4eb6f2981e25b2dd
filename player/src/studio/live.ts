/** `--live`: the splats as they train. */

import { element } from "../element/dom.ts";
import type { SceneView } from "../scene/scene-view.ts";
import { SplatObject } from "../scene/splat-object.ts";
import { requestJson, requestSplats } from "./api.ts";
import { section } from "./studio.ts";

const POLL_MS = 500;

interface Status {
  lines: string[];
  fraction: number;
  /** How many times the splats have changed. */
  previews: number;
}

export async function followTraining(view: SceneView, panel: HTMLElement): Promise<void> {
  const [splats, text, bar] = [new SplatObject(), element("div"), element("progress")];
  view.stage.add(splats);
  panel.append(section(document.title, text, bar));
  try {
    for (let shown = 0; ; await new Promise((resolve) => setTimeout(resolve, POLL_MS))) {
      const { lines, fraction, previews } = await requestJson<Status>("status");
      text.replaceChildren(...lines.map((line) => element("p", {}, line)));
      bar.value = fraction;
      if (previews === shown) continue;
      shown = previews;
      splats.show(await requestSplats("splats"));
      view.follow(splats);
    }
  } catch {
    text.replaceChildren(element("p", {}, "The job has ended."));
  }
}
