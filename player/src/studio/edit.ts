/** Edits of the take. The server makes them, and they are saved for `--edit`. */

import { Raycaster, Vector2 } from "three";
import { checkbox, element, labelled } from "../element/dom.ts";
import { type EditValues, request, requestJson } from "./api.ts";
import { button, onClick, type Studio, save, section } from "./studio.ts";

type PickKey = "remove_object" | "keep_object";

/** By the edit file's key: the label, and for a text field an example. */
const FIELDS: Record<string, [string, string?]> = {
  frames: ["Frames", "1-100"],
  performer: ["Only performer", "id"],
  loop: ["Seamless loop"],
  reverse: ["Reverse"],
  place: ["On the origin"],
  hold_in_place: ["Hold in place"],
  turn: ["Turn", "degrees"],
  move: ["Move", "0,0,0"],
  exposure: ["Exposure", "stops"],
  white_balance: ["White balance", "6500"],
  tint: ["Tint", "0"],
  saturation: ["Saturation", "1"],
  max_splats: ["Most splats", "300k"],
};

export class EditTool {
  readonly section: HTMLElement;
  private readonly fields = new Map<string, HTMLInputElement>();
  private readonly picks = element("div");
  private readonly notes = element("div");
  private readonly asShot = checkbox(false, () => this.change({}));
  private readonly asShotRow = labelled("Show as shot", this.asShot);
  private readonly pickButtons: HTMLButtonElement[];
  private picking?: PickKey;
  private changing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly studio: Studio,
    private readonly reopen: () => Promise<void>,
  ) {
    const rows = Object.entries(FIELDS).map(([key, [label, placeholder]]) => {
      const field = element("input", placeholder ? { placeholder, spellcheck: false } : { type: "checkbox" });
      field.onchange = () => this.change({ [key]: (placeholder ? field.value.trim() : field.checked) || undefined });
      this.fields.set(key, field);
      return labelled(label, field);
    });
    this.pickButtons = [
      button(studio, "Remove an object", () => this.startPicking("remove_object")),
      button(studio, "Keep only an object", () => this.startPicking("keep_object")),
    ];
    const download = button(studio, "Save the edits", async () => {
      await this.changing;
      save(await (await request("edit.toml")).blob(), `${studio.session.fileName}_edits.toml`);
    });
    this.asShotRow.title = "Where and when it was shot, for the rig, the crop box and picking objects.";
    this.section = section("Edit", ...rows, this.asShotRow, ...this.pickButtons, this.picks, this.notes, download);
    onClick(studio.view.canvas, (point) => this.pick(point));
    this.show();
  }

  private show(): void {
    const { values, notes, canStage, isStaged } = this.studio.session.edit;
    for (const [key, field] of this.fields) {
      if (field.type === "checkbox") field.checked = Boolean(values[key]);
      else if (field !== document.activeElement) field.value = `${values[key] ?? ""}`;
    }
    [this.asShotRow.hidden, this.asShot.checked] = [!canStage, canStage && !isStaged];
    for (const each of this.pickButtons) each.disabled = isStaged;
    const undo = (key: PickKey, verb: string) =>
      this.picked(key).map((pick) => {
        const others = this.picked(key).filter((other) => other !== pick);
        return button(this.studio, `Undo: ${verb} ${pick}`, () => this.change({ [key]: others }));
      });
    this.picks.replaceChildren(...undo("remove_object", "remove"), ...undo("keep_object", "keep"));
    this.notes.replaceChildren(...notes.map((note) => element("p", {}, note)));
  }

  private picked(key: PickKey): string[] {
    return (this.studio.session.edit.values[key] as string[] | undefined) ?? [];
  }

  private startPicking(key: PickKey): void {
    this.picking = key;
    this.studio.player.pause();
    this.studio.player.notify("Click on the object.");
  }

  private async pick(point: Vector2): Promise<void> {
    const [{ view, take, player }, key] = [this.studio, this.picking];
    if (!key) return;
    const [caster, { clientWidth, clientHeight }] = [new Raycaster(), view.canvas];
    const onScreen = new Vector2((2 * point.x) / clientWidth - 1, 1 - (2 * point.y) / clientHeight);
    caster.setFromCamera(onScreen, view.orbit.camera);
    const ray = { origin: caster.ray.origin.toArray(), direction: caster.ray.direction.toArray() };
    try {
      const { pick } = await requestJson<{ pick: string }>("pick", { ...ray, frame: Math.floor(take.playback.frame) });
      this.picking = undefined;
      await this.change({ [key]: [...this.picked(key), pick] });
    } catch (error) {
      player.notify((error as Error).message);
    }
  }

  /** In order, each on top of the last that the server accepted. */
  private change(changed: EditValues): Promise<void> {
    const change = async () => {
      this.notes.replaceChildren(element("p", {}, "Working…"));
      const values = { ...this.studio.session.edit.values, ...changed };
      await request("edit", { values, isAsShot: this.asShot.checked }, "PUT");
      await this.reopen();
    };
    const done = this.changing
      .then(change)
      .catch((error: Error) => this.studio.player.notify(error.message))
      .then(() => this.show());
    this.changing = done;
    return done;
  }
}
