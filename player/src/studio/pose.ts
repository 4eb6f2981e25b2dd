/** Posing an avatar by hand. The server poses it, and the pose is saved for `--motion`. */

import { element, labelled, select } from "../element/dom.ts";
import { request } from "./api.ts";
import { button, type Studio, save, section } from "./studio.ts";

const AXES = ["About X", "About Y", "About Z"];

export function poseTool(studio: Studio, degrees: Record<string, number[]>, reopen: () => Promise<void>): HTMLElement {
  const names = Object.keys(degrees);
  const joint = select(Object.fromEntries(names.map((name) => [name.replaceAll("_", " "), name])), "head");
  const sliders = AXES.map(() => element("input", { type: "range", min: "-180", max: "180" }));
  let [sending, isWaiting] = [Promise.resolve(), false];

  /** While a slider is dragged, only its latest value waits for the request before it. */
  function send(): Promise<void> {
    if (isWaiting) return sending;
    isWaiting = true;
    sending = sending
      .then(async () => {
        isWaiting = false;
        await request("pose", { degrees }, "PUT");
        await reopen();
      })
      .catch((error: Error) => studio.player.notify(error.message));
    return sending;
  }

  function show(): void {
    for (const [axis, slider] of sliders.entries()) slider.valueAsNumber = degrees[joint.value][axis];
  }

  joint.onchange = show;
  for (const slider of sliders) {
    slider.oninput = () => {
      degrees[joint.value] = sliders.map((each) => each.valueAsNumber);
      void send();
    };
  }
  const reset = button(studio, "Reset the pose", () => {
    for (const name of names) degrees[name] = [0, 0, 0];
    show();
    return send();
  });
  const download = button(studio, "Save the pose", async () => {
    await sending;
    save(await (await request("pose.json")).blob(), `${studio.session.fileName}_pose.json`);
  });
  show();
  const rows = sliders.map((slider, axis) => labelled(AXES[axis], slider));
  return section("Pose", labelled("Joint", joint), ...rows, reset, download);
}
