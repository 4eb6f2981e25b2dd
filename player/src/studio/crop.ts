/** An editable crop box, which also gives the --crop flag for `export` and `render`. */

import { Box3, Box3Helper } from "three";
import { checkbox, element, labelled } from "../element/dom.ts";
import { sizeOf } from "../scene/framing.ts";
import { type Placed, requestJson } from "./api.ts";
import { AMBER, boxNumbers, type Studio, section, shownCrop } from "./studio.ts";

const LABELS = ["Left", "Bottom", "Back", "Right", "Top", "Front"];
const MARGIN = 0.1; // in subject sizes: of the first box, and of the sliders' ends
const SLIDER_MARGIN = 0.6;

export class CropTool {
  readonly section: HTMLElement;
  private readonly box = new Box3();
  private readonly outline = new Box3Helper(this.box, AMBER);
  private readonly checkbox: HTMLInputElement;
  private readonly sliders = LABELS.map(() => element("input", { type: "range" }));
  private readonly text = element("textarea", { rows: 3, spellcheck: false, ariaLabel: "For export" });
  private readonly details = element("div");
  private saving: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly studio: Studio,
    saved: number[] | null,
  ) {
    this.checkbox = checkbox(saved !== null, () =>
      this.edit(this.box.isEmpty() ? this.around(MARGIN) : boxNumbers(this.box)),
    );
    for (const [index, slider] of this.sliders.entries())
      slider.oninput = () => this.slide(index, slider.valueAsNumber);
    this.text.oninput = () => this.save(this.text.value, (crop) => this.use(crop));
    const rows = [0, 3, 1, 4, 2, 5].map((index) => labelled(LABELS[index], this.sliders[index]));
    this.details.append(
      ...rows,
      this.text,
      element("p", {}, "Copy this into export or render, or paste a box. Metres, Y up."),
    );
    this.section = section("Crop box", labelled("Crop", this.checkbox), this.details);
    studio.view.stage.add(this.outline);
    [this.details.hidden, this.outline.visible] = [true, false];
    if (saved) this.edit(saved);
  }

  private get digits(): number {
    return Math.max(0, 2 - Math.floor(Math.log10(sizeOf(this.studio.view.orbit.bounds))));
  }

  private around(margin: number): number[] {
    const { bounds } = this.studio.view.orbit;
    const box = bounds.isEmpty()
      ? [-1, 0, -1, 1, 2, 1]
      : boxNumbers(bounds.clone().expandByScalar(margin * sizeOf(bounds)));
    return box.map((value) => Number(value.toFixed(this.digits)));
  }

  /** The two ends of an axis cannot cross. */
  private slide(index: number, value: number): void {
    const numbers = boxNumbers(this.box);
    if (index < 3 ? value < numbers[index + 3] : value > numbers[index - 3]) numbers[index] = value;
    this.edit(numbers);
  }

  private edit(numbers: number[]): void {
    this.use(numbers);
    this.text.value = `--crop "${numbers.join(",")}"`; // PowerShell reads bare commas as a list
    this.save(this.checkbox.checked ? this.text.value : null);
  }

  private use(numbers: number[]): void {
    const { studio, box } = this;
    const [isOn, reach] = [this.checkbox.checked, this.around(SLIDER_MARGIN)];
    box.min.fromArray(numbers);
    box.max.fromArray(numbers, 3);
    for (const [index, slider] of this.sliders.entries()) {
      const [low, high] = [index % 3, (index % 3) + 3];
      const [min, max] = [Math.min(reach[low], numbers[low]), Math.max(reach[high], numbers[high])];
      Object.assign(slider, { min, max, step: 10 ** -this.digits, value: numbers[index] });
    }
    this.details.hidden = !isOn;
    studio.crop = isOn ? box : undefined;
    this.update();
  }

  /** Also after an edit. */
  update(): void {
    const crop = shownCrop(this.studio);
    const { isStaged, values } = this.studio.session.edit;
    [this.section.hidden, this.outline.visible] = [isStaged || "crop" in values, crop !== undefined]; // several boxes
    this.studio.take.setCrop(crop);
  }

  /** In order. The server reads the text as the command line would, and refuses one that is still being typed. */
  private save(text: string | null, onRead?: (crop: number[]) => void): void {
    this.saving = this.saving
      .then(() => requestJson<Placed>("crop", { text }, "PUT"))
      .then(({ crop }) => crop && onRead?.(crop))
      .catch(() => {});
  }
}
