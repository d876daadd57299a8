import { clamp } from "./dom";
import type { Box } from "./protocol";

const [NATURAL, FULL_SCREEN] = [1.15, 1.6];
const [SMALLEST, LARGEST] = [0.02, 4];
// What Python lays a group out for. A narrower stage wraps it into more rows, and grows.
const ROOM = { width: 772, height: 372 };
const [LOWEST, LOWEST_BESIDE_OUTLINE, TALLEST] = [150, 190, 900];
const DRAG_THRESHOLD = 4;
const MARGIN = 28;

interface Size {
  width: number;
  height: number;
}

/** Pans and zooms the graph. The plain mouse wheel is left to the notebook. */
export class Camera {
  private x = 0;
  private y = 0;
  private scale = 1;
  private width = 0;
  private height = 0;
  private content: Size = { width: 1, height: 1 };
  private isZoomed = false;
  /** The height that was set here; any other is the user's. */
  private ownHeight = "";
  private observer: ResizeObserver;
  /** Whether the click that is now being delivered only ended a drag. */
  dragged = false;

  constructor(
    private viewport: HTMLElement,
    private world: SVGGElement,
    private onResize: () => void,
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

  /** The widest layout that there is room for; in full screen, the one that comes out largest. */
  choose<Layout extends Size>(layouts: Layout[]): Layout {
    const width = this.width || ROOM.width;
    const narrow = layouts.filter((each) => each.width <= width);
    const largest = (a: Layout, b: Layout) => this.fittingScale(a) - this.fittingScale(b);
    return (this.isFullScreen ? narrow.toSorted(largest) : narrow).at(-1) ?? layouts[0]!;
  }

  /** All of it if it is readable so, and else the part of `interest`. The user's zoom stays. */
  setContent(content: Size, steady: boolean, interest: Box | undefined): void {
    this.content = content;
    if (!this.width) return;
    const largest = this.isFullScreen ? FULL_SCREEN : steady ? 1 : NATURAL;
    if (!this.isFullScreen && this.viewport.style.height === this.ownHeight) {
      const scale = clamp(this.width / content.width, 1, largest);
      const hasOutline = this.viewport.closest(".adept-view")!.clientWidth - this.width > 100;
      const lowest = steady ? ROOM.height : hasOutline ? LOWEST_BESIDE_OUTLINE : LOWEST;
      const tallest = this.width < ROOM.width ? TALLEST : ROOM.height;
      this.height = Math.ceil(clamp(content.height * scale + 24, lowest, tallest));
      this.viewport.style.height = this.ownHeight = `${this.height}px`;
    }
    if (!this.isZoomed) this.scale = clamp(this.fittingScale(content), 1, largest);
    this.centreOn(interest ?? [0, 0, content.width, content.height]);
    this.apply(false);
  }

  /** The whole graph, however small that makes it. */
  fit(): void {
    this.isZoomed = false;
    this.onResize();
    this.scale = Math.min(this.scale, this.fittingScale(this.content));
    this.centreOn([0, 0, this.content.width, this.content.height]);
    this.apply(true);
  }

  zoom(factor: number, x = this.width / 2, y = this.height / 2, glide = true): void {
    const scale = clamp(this.scale * factor, SMALLEST, LARGEST);
    this.x = x - ((x - this.x) * scale) / this.scale;
    this.y = y - ((y - this.y) * scale) / this.scale;
    this.scale = scale;
    this.isZoomed = true;
    this.apply(glide);
  }

  /** Bring `box` into sight if it is not, and with it `context` if both fit. */
  follow(box: Box, context: Box = box): void {
    const fits = context[2] * this.scale <= this.width && context[3] * this.scale <= this.height;
    const target = fits ? context : box;
    if (!this.width || this.sees(target)) return;
    this.centreOn(target);
    this.apply(true);
  }

  sees([x, y, width, height]: Box): boolean {
    const [left, top] = [x * this.scale + this.x, y * this.scale + this.y];
    const [right, bottom] = [left + width * this.scale, top + height * this.scale];
    return left >= 0 && top >= 0 && right <= this.width && bottom <= this.height;
  }

  private get isFullScreen(): boolean {
    return this.viewport.closest(":fullscreen") !== null;
  }

  private fittingScale({ width, height }: Size): number {
    return Math.min(this.width / width, this.height / height);
  }

  private resized(): void {
    const { clientWidth, clientHeight } = this.viewport;
    if (!clientWidth) return; // scrolled out of a notebook that hides what is off screen
    if (clientWidth === this.width && clientHeight === this.height) return;
    [this.width, this.height] = [clientWidth, clientHeight];
    requestAnimationFrame(this.onResize);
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
      [this.x, this.y] = [startX + dx, startY + dy];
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
      this.apply(false);
    } else {
      return;
    }
    event.preventDefault();
  }
}
