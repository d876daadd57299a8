import { clamp } from "./dom";
import type { Box } from "./protocol";

const READABLE = 0.66;
const NATURAL = 1.15;
const [SMALLEST, LARGEST] = [0.02, 4];
const [LOWEST, TALLEST] = [150, 390];
const DRAG_THRESHOLD = 4;
const MARGIN = 28;

/** Pans and zooms the graph. The plain mouse wheel is left to the notebook. */
export class Camera {
  private x = 0;
  private y = 0;
  private scale = 1;
  private width = 0;
  private height = 0;
  private content = { width: 1, height: 1 };
  private interest: Box | null = null;
  private movedByUser = false;
  private observer: ResizeObserver;
  /** Whether the click that is now being delivered only ended a drag. */
  dragged = false;

  constructor(
    private viewport: HTMLElement,
    private world: SVGGElement,
  ) {
    // The size is cached, so that stepping never forces a layout.
    this.observer = new ResizeObserver(() => this.resized());
    this.observer.observe(viewport);
    viewport.addEventListener("pointerdown", (event) => this.startDrag(event));
    viewport.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
  }

  dispose(): void {
    this.observer.disconnect();
  }

  setContent(width: number, height: number, interest: Box | null): void {
    this.content = { width, height };
    this.interest = interest;
    this.movedByUser = false;
    this.startOver();
  }

  /** The whole graph, however small that makes it. */
  fit(): void {
    this.scale = Math.min(this.fittingScale(this.height), NATURAL);
    this.movedByUser = true;
    this.centreOn([0, 0, this.content.width, this.content.height]);
    this.apply(true);
  }

  zoom(factor: number, x = this.width / 2, y = this.height / 2, glide = true): void {
    const scale = clamp(this.scale * factor, SMALLEST, LARGEST);
    this.x = x - ((x - this.x) * scale) / this.scale;
    this.y = y - ((y - this.y) * scale) / this.scale;
    this.scale = scale;
    this.movedByUser = true;
    this.apply(glide);
  }

  /** Bring `box` into sight if it is not, and with it `context` if both fit. */
  follow(box: Box, context: Box = box): void {
    const fits = context[2] * this.scale <= this.width && context[3] * this.scale <= this.height;
    const target = fits ? context : box;
    this.interest = target;
    if (!this.width || this.sees(target)) return;
    this.centreOn(target);
    this.apply(true);
  }

  private sees([x, y, width, height]: Box): boolean {
    const [left, top] = [x * this.scale + this.x, y * this.scale + this.y];
    const [right, bottom] = [left + width * this.scale, top + height * this.scale];
    return left >= 0 && top >= 0 && right <= this.width && bottom <= this.height;
  }

  private fittingScale(height: number): number {
    return Math.min(this.width / this.content.width, height / this.content.height);
  }

  /** The whole graph if it is readable so, and else the part around the current step. */
  private startOver(): void {
    if (!this.width) return;
    const fitting = this.fittingScale(TALLEST);
    this.scale = fitting >= READABLE ? Math.min(fitting, NATURAL) : 0.85;
    this.height = Math.round(clamp(this.content.height * this.scale, LOWEST, TALLEST));
    this.viewport.style.height = `${this.height}px`;
    this.centreOn(this.interest ?? [0, 0, this.content.width, this.content.height]);
    this.apply(false);
  }

  private resized(): void {
    const { clientWidth, clientHeight } = this.viewport;
    const widthChanged = clientWidth !== this.width;
    if (!clientWidth) return; // scrolled out of a notebook that hides what is off screen
    [this.width, this.height] = [clientWidth, clientHeight];
    if (widthChanged && !this.movedByUser) requestAnimationFrame(() => this.startOver());
  }

  private centreOn([x, y, width, height]: Box): void {
    const place = (middle: number, room: number, size: number) =>
      size * this.scale <= room + 1
        ? (room - size * this.scale) / 2
        : clamp(room / 2 - middle * this.scale, room - size * this.scale, 0);
    this.x = place(x + width / 2, this.width, this.content.width);
    this.y = place(y + height / 2, this.height, this.content.height);
  }

  private apply(glide: boolean): void {
    const { width, height } = this.content;
    this.x = clamp(this.x, 2 * MARGIN - width * this.scale, this.width - 2 * MARGIN);
    this.y = clamp(this.y, 2 * MARGIN - height * this.scale, this.height - 2 * MARGIN);
    this.world.classList.toggle("adept-glide", glide);
    this.world.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
    // Shadows at the sides say that there is more that way.
    const beyond = [
      this.x < -MARGIN && "left",
      this.x + width * this.scale > this.width + MARGIN && "right",
      this.y < -MARGIN && "top",
      this.y + height * this.scale > this.height + MARGIN && "bottom",
    ];
    this.viewport.dataset.beyond = beyond.filter(Boolean).join(" ");
  }

  private startDrag(down: PointerEvent): void {
    this.dragged = false;
    if (down.button !== 0 || down.target === this.viewport) return; // the latter is its resizer
    const [startX, startY] = [this.x, this.y];
    const drag = new AbortController();
    const move = (event: PointerEvent) => {
      const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
      this.dragged ||= Math.hypot(dx, dy) > DRAG_THRESHOLD;
      if (!this.dragged) return;
      [this.x, this.y, this.movedByUser] = [startX + dx, startY + dy, true];
      this.apply(false);
    };
    window.addEventListener("pointermove", move, { signal: drag.signal });
    for (const end of ["pointerup", "pointercancel"]) {
      window.addEventListener(end, () => drag.abort(), { signal: drag.signal });
    }
  }

  private onWheel(event: WheelEvent): void {
    if (event.ctrlKey || event.metaKey) {
      const { left, top } = this.viewport.getBoundingClientRect();
      const factor = Math.exp(-clamp(event.deltaY, -40, 40) / 160);
      this.zoom(factor, event.clientX - left, event.clientY - top, false);
    } else if (Math.abs(event.deltaX) > 2 * Math.abs(event.deltaY)) {
      this.x -= event.deltaX;
      this.movedByUser = true;
      this.apply(false);
    } else {
      return;
    }
    event.preventDefault();
  }
}
