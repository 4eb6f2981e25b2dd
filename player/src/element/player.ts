/** `<volucap-player src="take.vgs">`. */

import type { Viewpoint } from "../scene/framing.ts";
import type { Playback } from "../scene/playback.ts";
import { SceneView } from "../scene/scene-view.ts";
import { VolucapTake } from "../scene/take.ts";
import { Controls } from "./controls.ts";
import { assignChanged, element } from "./dom.ts";
import { handleKey } from "./keyboard.ts";
import { linkText, parseLink } from "./link.ts";

declare const PLAYER_STYLE: string; // player.css, bundled by build.mjs

const DEFAULT_BACKGROUND = "#3a3c42";
const NOTICE_MS = 1500;
const NOTICE_MS_A_LETTER = 50;
const LOADING_DELAY_MS = 400; // a shorter wait needs no words

/** It dispatches `load`, `frame` and `error`. */
export class VolucapPlayer extends HTMLElement {
  static readonly observedAttributes = ["src", "background", "no-floor", "show-skeleton"];

  /** Undefined without WebGL2, and while the element is in no document. */
  view?: SceneView;
  take?: VolucapTake;
  private controls?: Controls;
  private opening?: Promise<VolucapTake>;
  private failure?: Error;
  private reported?: Error;
  private notice = { text: "", until: 0 };
  private waitingSince = 0;
  private whenSettled: (() => void)[] = [];
  private early: ((playback: Playback) => void)[] = [];
  private connection = new AbortController();
  private readonly root = this.attachShadow({ mode: "open" });
  private readonly heading = element("div", { className: "title" });
  private readonly message = element("p", { className: "message", role: "status" });

  connectedCallback(): void {
    const canvas = element("canvas");
    this.root.replaceChildren(
      element("style", {}, PLAYER_STYLE),
      element("div", {}, canvas),
      this.heading,
      this.message,
    );
    if (!this.hasAttribute("tabindex")) this.tabIndex = 0;
    try {
      this.view = new SceneView(canvas, () => this.update());
    } catch (error) {
      this.failure = error as Error;
      this.showMessage();
      return;
    }
    this.controls = new Controls(this, this.view);
    this.root.append(this.controls.bar, this.controls.menu);
    this.connection = new AbortController();
    const { signal } = this.connection;
    this.addEventListener("keydown", (event) => handleKey(this, event), { signal });
    this.addEventListener("pointerdown", () => this.matches(":focus-within") || this.focus({ preventScroll: true }), {
      signal,
    });
    addEventListener("hashchange", () => this.followLink(), { signal });
    for (const name of VolucapPlayer.observedAttributes) this.attributeChangedCallback(name);
  }

  disconnectedCallback(): void {
    this.connection.abort();
    this.close();
    this.view?.dispose();
    this.view = undefined;
    for (const resolve of this.whenSettled.splice(0)) resolve();
  }

  attributeChangedCallback(name: string): void {
    const [view, src] = [this.view, this.getAttribute("src")];
    if (!view) return;
    view.background = this.getAttribute("background") ?? DEFAULT_BACKGROUND;
    view.floor.visible = !this.hasAttribute("no-floor");
    if (name === "no-floor" && this.take) view.follow(this.take.splats);
    if (name === "src" && src) void this.open(VolucapTake.load(src), async () => this.soundUrl(src));
    else if (name === "src") this.close();
  }

  private soundUrl(src: string): string | undefined {
    const sidecar = src.match(/^(.*)\.vgs(\?.*)?$/i)?.slice(1);
    return this.getAttribute("sound") ?? (sidecar && `${sidecar[0]}.wav${sidecar[1] ?? ""}`);
  }

  /** Shows a take from anywhere, in place of `src`. The sound is fetched once the first frame is on show. */
  async open(opening: Promise<VolucapTake>, findSound?: () => Promise<string | Blob | undefined>): Promise<void> {
    this.close();
    this.opening = opening;
    const take = await opening.catch((error: Error) => {
      if (this.opening === opening && this.view) this.failure = error;
    });
    if (!take) return;
    const { view } = this;
    if (this.opening !== opening || !view) return take.dispose();
    this.take = take;
    this.heading.textContent = take.facts.name;
    view.stage.add(take);
    take.addEventListener("frame", () => {
      view.follow(take.splats);
      this.dispatchEvent(new Event("frame"));
    });
    this.followLink();
    if (this.hasAttribute("autoplay")) this.play();
    for (const command of this.early.splice(0)) command(take.playback);
    this.dispatchEvent(new Event("load"));
    await new Promise((resolve) => this.addEventListener("frame", resolve, { once: true }));
    const sound = await findSound?.();
    if (sound && this.take === take) await take.loadSound(sound);
  }

  play(): void {
    this.command((playback) => playback.play());
  }

  pause(): void {
    this.command((playback) => playback.pause());
  }

  togglePlay(): void {
    if (this.take?.playback.isPlaying) this.pause();
    else this.play();
  }

  /** Pauses there. It resolves once the frame is drawn, or an error is shown in its place. */
  seek(frame: number): Promise<void> {
    this.pause();
    this.command((playback) => playback.seek(frame));
    return this.settled();
  }

  step(frames: number): void {
    this.pause();
    const playback = this.take?.playback;
    playback?.seek(playback.timeline.stepped(playback.frame, frames));
  }

  /** Resolves once the canvas shows the playhead's frame from the present viewpoint, or an error. */
  settled(): Promise<void> {
    return this.view ? new Promise((resolve) => this.whenSettled.push(resolve)) : Promise.resolve();
  }

  get viewpoint(): Viewpoint | undefined {
    return this.view?.orbit.viewpoint;
  }

  set viewpoint(viewpoint: Viewpoint | undefined) {
    if (this.view && viewpoint) this.view.orbit.viewpoint = viewpoint;
  }

  /** A URL's fragment that names the frame and the view. */
  get link(): string {
    const [frame, background] = [this.take?.playback.frame, this.view?.background];
    return linkText({ frame, viewpoint: this.viewpoint, background, hasFloor: this.view?.floor.visible });
  }

  get error(): Error | undefined {
    return this.failure ?? this.view?.error ?? this.take?.error;
  }

  toggleFullScreen(): void {
    void (this.matches(":fullscreen") ? document.exitFullscreen() : this.requestFullscreen?.());
  }

  /** Shows a sentence for a moment. */
  notify(text: string): void {
    this.notice = { text, until: performance.now() + NOTICE_MS + NOTICE_MS_A_LETTER * text.length };
  }

  /** It waits for a take that is still opening. */
  private command(command: (playback: Playback) => void): void {
    if (this.take) command(this.take.playback);
    else this.early.push(command);
  }

  private close(): void {
    this.early = [];
    this.heading.textContent = "";
    this.take?.dispose();
    this.view?.orbit.bounds.makeEmpty();
    this.view?.redraw();
    [this.take, this.opening] = [undefined, undefined];
    if (this.view) this.failure = undefined;
  }

  private followLink(): void {
    if (!this.hasAttribute("follows-link")) return;
    const { frame, viewpoint, background, hasFloor } = parseLink(location.hash);
    if (frame !== undefined) void this.seek(frame);
    if (background) this.setAttribute("background", background);
    if (hasFloor !== undefined) this.toggleAttribute("no-floor", !hasFloor);
    this.viewpoint = viewpoint;
  }

  private update(): void {
    const { take } = this;
    take?.update();
    if (take) take.skeleton.visible = this.hasAttribute("show-skeleton");
    if (take?.playback.sound) assignChanged(take.playback.sound.audio, { muted: this.hasAttribute("muted") });
    this.controls?.update();
    this.showMessage();
    const isShown = take && take.frame === take.playback.frame && this.view?.isSettled;
    if (isShown || this.error) for (const resolve of this.whenSettled.splice(0)) resolve();
  }

  private showMessage(): void {
    const [now, error] = [performance.now(), this.error];
    if (!(this.take ? this.take.playback.isWaiting : this.opening)) this.waitingSince = now;
    const passing =
      now < this.notice.until ? this.notice.text : now - this.waitingSince > LOADING_DELAY_MS ? "Loading…" : "";
    assignChanged(this.message, { textContent: error?.message ?? passing });
    if (error && error !== this.reported)
      this.dispatchEvent(new ErrorEvent("error", { error, message: error.message }));
    this.reported = error;
  }
}

declare global {
  interface HTMLElementTagNameMap {
    "volucap-player": VolucapPlayer;
  }
}

if (!customElements.get("volucap-player")) customElements.define("volucap-player", VolucapPlayer);
