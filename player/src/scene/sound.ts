/** The take's sound, kept at the playhead. */

/** Beyond this the sound is moved to the picture. Within it the picture follows the sound, which is not heard. */
const MAX_DRIFT_SECONDS = 0.3;
/** A sound that stands still for longer, as while its output device changes, does not hold the picture. */
const STALL_MS = 250;

export class Sound {
  readonly audio = new Audio();
  private isBlocked = false;
  private latest = { seconds: 0, at: 0 };

  /** From a blob, since an audio element cannot seek on a server without ranges. */
  constructor(file: Blob) {
    this.audio.src = URL.createObjectURL(file);
  }

  /** The sound's own time, if it is running. */
  follow(seconds: number, speed: number): number | undefined {
    const { audio } = this;
    if (audio.readyState < audio.HAVE_METADATA || seconds >= audio.duration || this.isBlocked) return undefined;
    if (audio.playbackRate !== speed) audio.playbackRate = speed;
    if (Math.abs(audio.currentTime - seconds) > MAX_DRIFT_SECONDS) audio.currentTime = seconds;
    this.start(seconds);
    const [now, heard] = [performance.now(), audio.currentTime];
    if (heard !== this.latest.seconds) this.latest = { seconds: heard, at: now };
    return audio.seeking || now - this.latest.at > STALL_MS ? undefined : heard;
  }

  start(seconds: number): void {
    const { audio } = this;
    if (!audio.paused || seconds >= audio.duration) return;
    [audio.currentTime, this.isBlocked] = [seconds, false];
    audio.play().catch((error: Error) => {
      this.isBlocked = error.name !== "AbortError"; // autoplay was refused: the picture goes on alone
    });
  }

  pause(): void {
    this.isBlocked = false;
    this.audio.pause();
  }

  dispose(): void {
    this.pause();
    URL.revokeObjectURL(this.audio.src);
  }
}
