/** Builds a camera path from the user's viewpoints, for `render --path`. */

import { BufferGeometry, Line, LineBasicMaterial, Vector3 } from "three";
import { element, labelled, select } from "../element/dom.ts";
import { type PathKey, type Placed, request, requestJson } from "./api.ts";
import { button, GREEN, type Studio, save, section } from "./studio.ts";

export function pathTool(studio: Studio, saved: Placed): HTMLElement {
  const gap = element("input", { type: "number", min: "0.1", max: "600", step: "0.1", value: "2" });
  const time = select({ Plays: "plays", "As at each key": "keyed" }, "plays");
  const line = new Line(new BufferGeometry(), new LineBasicMaterial({ color: GREEN }));
  let { keys } = saved;

  const show = (placed: Placed) => {
    keys = placed.keys;
    add.textContent = `Add key ${keys.length + 1}`;
    remove.disabled = download.disabled = !keys.length;
    line.geometry.dispose();
    line.geometry = new BufferGeometry().setFromPoints(placed.path.map((point) => new Vector3(...point)));
    studio.view.redraw();
  };
  const store = async (changed: PathKey[]) => show(await requestJson<Placed>("keys", { keys: changed }, "PUT"));
  const add = button(studio, "", () => {
    const seconds = keys.length ? keys[keys.length - 1].seconds + Math.max(0.1, gap.valueAsNumber || 0) : 0;
    return store([...keys, { seconds, viewpoint: studio.view.orbit.viewpoint, frame: studio.take.playback.frame }]);
  });
  const remove = button(studio, "Remove the last key", () => store(keys.slice(0, -1)));
  const download = button(studio, "Save the path", async () => {
    save(await (await request(`path?time=${time.value}`)).blob(), `${studio.session.fileName}_path.toml`);
  });

  gap.title = "Since the key before.";
  time.title = "The take plays from its start, or runs from each key's frame to the next's: equal ones freeze it.";
  studio.view.stage.add(line);
  show(saved);
  return section("Camera path", labelled("Seconds", gap), add, remove, labelled("Take", time), download);
}
