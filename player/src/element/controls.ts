/** The bar along the player's foot, and its menu. */

import { SPEEDS } from "../scene/playback.ts";
import type { SceneView } from "../scene/scene-view.ts";
import { assignChanged, checkbox, element, labelled, select } from "./dom.ts";
import { iconButton, setIcon } from "./icons.ts";
import { KEYS } from "./keyboard.ts";
import type { VolucapPlayer } from "./player.ts";

const XR_MODES = { "immersive-vr": "View in VR", "immersive-ar": "View in your room" } as const;

export class Controls {
  readonly bar = element("div", { className: "bar", role: "toolbar" });
  readonly menu = element("div", { className: "menu", hidden: true });
  private readonly play = iconButton("play", "Play", () => this.player.togglePlay());
  private readonly scrubber = element("input", { type: "range", ariaLabel: "Frame" });
  private readonly counter = element("output", { ariaLive: "off" });
  private readonly mute = iconButton("sound", "Mute", () => this.player.toggleAttribute("muted"));
  private readonly speed = select(Object.fromEntries(SPEEDS.map((each) => [`${each}×`, `${each}`])), "1");
  private readonly loop = checkbox(true, (isOn) => this.setPlayback({ loop: isOn }));
  private readonly everyFrame = checkbox(false, (isOn) => this.setPlayback({ showsEveryFrame: isOn }));
  private readonly floor = checkbox(true, (isOn) => this.player.toggleAttribute("no-floor", !isOn));
  private readonly skeleton = checkbox(false, (isOn) => this.player.toggleAttribute("show-skeleton", isOn));
  private readonly skeletonRow = labelled("Skeleton", this.skeleton);
  private readonly background = element("input", { type: "color" });
  private readonly linkButton = element("button", { onclick: () => void this.copyLink() }, "Copy a link to this view");
  private readonly transport = element("div", { className: "transport" });
  private readonly timing = element("div");

  constructor(
    private readonly player: VolucapPlayer,
    private readonly view: SceneView,
  ) {
    this.scrubber.oninput = () => void player.seek(this.scrubber.valueAsNumber);
    this.speed.onchange = () => this.setPlayback({ speed: Number(this.speed.value) });
    this.background.oninput = () => player.setAttribute("background", this.background.value);
    const steps = [
      iconButton("back", "Previous frame", () => player.step(-1)),
      iconButton("forward", "Next frame", () => player.step(1)),
    ];
    this.transport.append(this.play, ...steps, this.scrubber, this.counter);
    const settings = iconButton("settings", "Settings", () => this.menu.toggleAttribute("hidden"));
    const fullScreen = iconButton("fullScreen", "Full screen", () => player.toggleFullScreen());
    fullScreen.hidden = !document.fullscreenEnabled;
    this.bar.append(this.transport, this.mute, settings, fullScreen);
    this.timing.append(
      labelled("Speed", this.speed),
      labelled("Loop", this.loop),
      labelled("Every frame", this.everyFrame),
    );
    this.menu.append(
      this.timing,
      labelled("Floor", this.floor),
      this.skeletonRow,
      labelled("Background", this.background),
      element("button", { onclick: () => view.orbit.frameSubject() }, "Frame the performer"),
      this.linkButton,
      element("p", { className: "keys" }, KEYS),
    );
    view.canvas.addEventListener("pointerdown", () => this.menu.toggleAttribute("hidden", true));
    void this.offerXr(fullScreen);
  }

  update(): void {
    const { player, view } = this;
    const playback = player.take?.playback;
    const isStill = !playback || playback.timeline.first === playback.timeline.last;
    for (const each of [this.transport, this.timing]) assignChanged(each, { hidden: isStill });
    assignChanged(this.mute, { hidden: !playback?.sound });
    assignChanged(this.linkButton, { hidden: !player.hasAttribute("follows-link") });
    assignChanged(this.floor, { checked: view.floor.visible });
    assignChanged(this.skeletonRow, { hidden: !player.take?.skeleton.isLoaded });
    assignChanged(this.skeleton, { checked: player.hasAttribute("show-skeleton") });
    assignChanged(this.background, { value: view.background });
    if (!playback) return;
    const [{ first, last }, frame] = [playback.timeline, Math.floor(playback.frame)];
    setIcon(this.play, playback.isPlaying ? "pause" : "play", playback.isPlaying ? "Pause" : "Play");
    setIcon(
      this.mute,
      player.hasAttribute("muted") ? "muted" : "sound",
      player.hasAttribute("muted") ? "Unmute" : "Mute",
    );
    assignChanged(this.scrubber, { min: `${first}`, max: `${last}`, value: `${frame}` });
    assignChanged(this.counter, { value: `${`${frame}`.padStart(`${last}`.length, "\u2007")} / ${last}` });
    assignChanged(this.speed, { value: `${playback.speed}` });
    assignChanged(this.loop, { checked: playback.loop });
    assignChanged(this.everyFrame, { checked: playback.showsEveryFrame });
  }

  private setPlayback(values: { loop?: boolean; speed?: number; showsEveryFrame?: boolean }): void {
    Object.assign(this.player.take?.playback ?? {}, values);
  }

  /** The address bar gets it too, for pages that may not use the clipboard. */
  private async copyLink(): Promise<void> {
    history.replaceState(null, "", this.player.link);
    const isCopied = await navigator.clipboard?.writeText(location.href).then(
      () => true,
      () => false,
    );
    this.player.notify(isCopied ? "The link is copied." : "The link is in the address bar.");
  }

  private async offerXr(before: HTMLElement): Promise<void> {
    for (const mode of Object.keys(XR_MODES) as (keyof typeof XR_MODES)[]) {
      if (!(await navigator.xr?.isSessionSupported(mode).catch(() => false))) continue;
      const button = iconButton("headset", XR_MODES[mode], () => {
        this.player.play(); // a headset shows no controls
        this.view.enterXr(mode).catch(() => this.player.notify("The headset did not start."));
      });
      button.append(mode.slice(-2).toUpperCase());
      before.before(button);
    }
  }
}
