import { element } from "../element/dom.ts";

/** An image from the server, beside the 3D view. A click shows it pixel for pixel. */
export class ImagePanel {
  private readonly image = element("img");
  private readonly caption = element("figcaption");
  private readonly figure: HTMLElement;

  constructor(...buttons: HTMLButtonElement[]) {
    const [scroller, footer] = [element("div", {}, this.image), element("footer", {}, ...buttons)];
    this.figure = element("figure", { hidden: true }, this.caption, scroller, footer);
    this.image.onclick = () => this.figure.classList.toggle("zoomed");
    document.body.prepend(this.figure);
  }

  /** Without an image, the caption says why. */
  show(caption: string, image?: Blob): void {
    URL.revokeObjectURL(this.image.src);
    if (image) this.image.src = URL.createObjectURL(image);
    this.image.alt = this.caption.textContent = caption;
    [this.image.hidden, this.figure.hidden] = [!image, false];
  }

  close(): void {
    this.figure.hidden = true;
  }
}
