import { clamp, element } from "./dom";

const SPARE_ROWS = 3;

interface Maker {
  make(index: number): HTMLElement;
  /** All that the look of a row depends on. It is made anew only when this changes. */
  state(index: number): string;
}

/** A scrolling list of rows of one height, of which only those in sight are in the page. */
export class Rows {
  readonly root: HTMLElement;
  readonly body = element("div", { class: "adept-rows-body", role: "presentation" });
  private count = 0;
  private drawn = new Map<string, HTMLElement>();
  /** Kept here because reading them from the page would force a layout in every step. */
  private top = 0;
  private height: number;
  private scrolling: number | undefined;
  width = 500;
  private observer = new ResizeObserver(([entry]) => {
    if (!entry!.contentRect.height) return;
    ({ width: this.width, height: this.height } = entry!.contentRect);
    this.root.scrollTop = this.top;
    this.onResize();
    this.draw();
  });
  onResize = () => {};

  constructor(
    attributes: Record<string, string | number>,
    private rowHeight: number,
    likelyHeight: number,
    private maker: Maker,
  ) {
    this.height = likelyHeight;
    this.root = element("div", attributes, this.body);
    this.root.classList.add("adept-scrolling");
    this.root.style.setProperty("--row", `${rowHeight}px`);
    this.root.addEventListener("scroll", () => {
      if (this.scrolling !== undefined) return;
      if (!this.root.clientHeight || Math.abs(this.root.scrollTop - this.top) < 1) return;
      this.top = this.root.scrollTop;
      this.draw();
    });
    this.observer.observe(this.root);
  }

  /** How many rows fit. */
  get page(): number {
    return Math.max(Math.floor(this.height / this.rowHeight), 1);
  }

  setCount(count: number): void {
    this.count = count;
    this.body.style.height = `${count * this.rowHeight}px`;
    this.top = clamp(this.top, 0, Math.max(count * this.rowHeight - this.height, 0));
  }

  /** Scroll as little as shows a row and, if there is room, `margin` rows on either side. */
  bringIntoSight(index: number, margin = 0): void {
    const room = Math.min(margin, Math.floor((this.page - 1) / 2)) * this.rowHeight;
    const start = index * this.rowHeight;
    const wanted = clamp(this.top, start + this.rowHeight + room - this.height, start - room);
    const top = clamp(wanted, 0, Math.max(this.count * this.rowHeight - this.height, 0));
    if (top === this.top) return;
    this.top = top;
    this.restore();
  }

  /** The row to which a key moves the focus from row `index`, if it is such a key. */
  afterKey(key: string, index: number): number | undefined {
    const { page, count } = this;
    const by = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: count,
      Home: -count,
    }[key];
    return by === undefined ? undefined : clamp(index + by, 0, count - 1);
  }

  click(index: number): void {
    this.body.querySelector<HTMLElement>(`[data-row="${index}"]`)?.click();
  }

  /** Scroll to where it should be, as after a move in the page. Doing so now would force a layout. */
  restore(): void {
    this.scrolling ??= requestAnimationFrame(() => {
      this.scrolling = undefined;
      this.root.scrollTop = this.top;
    });
  }

  /** Rows that have not changed stay, so that a click or a tooltip on one is not lost. */
  draw(): void {
    const first = Math.max(Math.floor(this.top / this.rowHeight) - SPARE_ROWS, 0);
    const stop = Math.min(first + this.page + 2 * SPARE_ROWS + 2, this.count);
    const wanted = new Map<string, HTMLElement>();
    for (let index = first; index < stop; index++) {
      const key = `${index} ${this.maker.state(index)}`;
      wanted.set(key, this.drawn.get(key) ?? this.maker.make(index));
    }
    for (const [key, row] of this.drawn) if (!wanted.has(key)) row.remove();
    let next = this.body.firstElementChild;
    for (const row of wanted.values()) {
      if (row === next) next = row.nextElementSibling;
      else this.body.insertBefore(row, next);
    }
    this.drawn = wanted;
    this.body.style.paddingTop = `${first * this.rowHeight}px`;
  }

  dispose(): void {
    this.observer.disconnect();
  }
}
