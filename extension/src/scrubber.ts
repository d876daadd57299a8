import { clamp, element } from "./dom";
import type { Scene } from "./protocol";

/** A slider over the steps that is also a chart of gradient size. */
export class Scrubber {
  readonly root: HTMLElement;
  private caption = element("span");
  private track = element("div", {
    class: "adept-bars",
    role: "slider",
    tabindex: 0,
    "aria-label": "Step",
  });
  private lasts: number[] = [];
  private current: Element | undefined;

  constructor(goTo: (step: number) => void) {
    this.root = element("div", { class: "adept-scrubber" }, this.caption, this.track);
    const scrub = (event: PointerEvent) => {
      const { left, width } = this.track.getBoundingClientRect();
      const steps = this.lasts.at(-1) ?? 0;
      goTo(clamp(Math.ceil(((event.clientX - left) / width) * steps), 0, steps));
    };
    this.track.addEventListener("pointerdown", (event) => {
      this.track.setPointerCapture(event.pointerId);
      scrub(event);
    });
    this.track.addEventListener("pointermove", (event) => {
      if (this.track.hasPointerCapture(event.pointerId)) scrub(event);
    });
  }

  load(scene: Scene): void {
    this.lasts = scene.bars.map((bar) => bar.last);
    const what = scene.mode === "backward" ? "gradient size by step (log)" : "the forward pass";
    this.caption.textContent = `${what}; drag to scrub`;
    this.track.setAttribute("aria-valuemin", "0");
    this.track.setAttribute("aria-valuemax", String(scene.steps));
    this.track.style.gap = scene.bars.length > 120 ? "0" : scene.bars.length > 40 ? "1px" : "3px";
    const bars = scene.bars.map((bar, index) => {
      const style = `--height:${bar.height};flex-grow:${bar.last - (this.lasts[index - 1] ?? 0)}`;
      return element("i", { title: bar.title, "data-tone": bar.tone, style });
    });
    this.track.replaceChildren(...bars);
  }

  showStep(step: number): void {
    this.track.setAttribute("aria-valuenow", String(step));
    this.current?.classList.remove("adept-current");
    this.current = step
      ? this.track.children[this.lasts.findIndex((last) => last >= step)]
      : undefined;
    this.current?.classList.add("adept-current");
  }
}
