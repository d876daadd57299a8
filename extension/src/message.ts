import { element } from "./dom";

const SECONDS = 8;

/** A note that floats over the graph. */
export class Message {
  readonly root = element("div", { class: "adept-message", role: "status" });
  private timer: number | undefined;

  /** Until something else is said. */
  hold(text: string): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.root.textContent = text;
  }

  /** Take back what is held, but not what was flashed since. */
  release(): void {
    if (this.timer === undefined) this.hold("");
  }

  /** Take back what was flashed, but not what is held. */
  withdraw(): void {
    if (this.timer !== undefined) this.hold("");
  }

  flash(text: string): void {
    this.hold(text);
    this.timer = setTimeout(() => this.hold(""), SECONDS * 1000);
  }
}
