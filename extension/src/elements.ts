import type { Answers } from "./answers";
import { button, clamp, element, setMarkup } from "./dom";
import type { GridAnswer, GridLine } from "./protocol";

type Window = [top: number, bottom: number, left: number, right: number];
type Cell = [row: number, column: number];

const MARGIN = 4; // pixels in sight around a marked cell

/** A tensor's elements: slices to choose, numbers on hover, zooming in, and picking one. */
export class Elements {
  readonly root: HTMLElement;
  readonly controls = element("div", { class: "adept-slices" });
  private grid = element("div", {
    class: "adept-grid",
    tabindex: 0,
    "aria-label": "Elements. Shift and the arrow keys move over them; Enter picks one.",
  });
  private readout = element("p", { class: "adept-readout", "aria-live": "polite" });
  private terms = element("div", { class: "adept-picked" });
  private close = button(
    "×",
    { class: "adept-link adept-close", "aria-label": "Close the terms" },
    () => {
      this.pick(null);
      this.grid.focus({ preventScroll: true });
    },
  );
  private pickedMark = element("i", { class: "adept-chosen" });
  private cursorMark = element("i", { class: "adept-cursor" });
  private value = -1;
  private stage = 0;
  private shape: number[] = [];
  private window: Window | null = null;
  private picked: number | null = null;
  private cursor: Cell = [0, 0];
  private hasCursor = false;
  private answer: GridAnswer | undefined;
  private whole = button("Show all", { class: "adept-link" }, () => this.showWindow(null));

  constructor(private answers: Answers) {
    const shown = element("div", {}, this.grid, this.readout);
    this.root = element("div", { class: "adept-elements" }, shown, this.terms, this.close);
    this.grid.addEventListener("mousemove", (event) => this.pointAt(event));
    this.grid.addEventListener("mouseleave", () => this.hint());
    this.grid.addEventListener("click", (event) => this.pointAt(event) && this.choose());
    this.grid.addEventListener("focus", () => this.showCursor(this.grid.matches(":focus-visible")));
    this.grid.addEventListener("blur", () => this.showCursor(false));
    this.grid.addEventListener("keydown", (event) => this.onKey(event));
  }

  /** Stage 0 is the value; the others are the gradient as it builds up. */
  show(value: number, stage: number, shape: number[]): void {
    if (value !== this.value) {
      [this.value, this.shape] = [value, shape];
      [this.window, this.picked, this.cursor] = [null, null, [0, 0]];
      this.buildControls();
    }
    this.stage = stage;
    this.render();
  }

  private render(): void {
    const question = ["grid", this.value, this.stage, ...(this.window ?? [])].join(":");
    this.answer = this.answers.get<GridAnswer>(question);
    this.whole.hidden = !this.window;
    const isNew = setMarkup(this.grid, this.answers.html(question));
    if (isNew) this.hint();
    const hasTerms = this.picked !== null && this.hasTerms;
    const terms = hasTerms
      ? this.answers.html(`terms:${this.value}:${this.stage}:${this.picked}`)
      : "";
    this.root.toggleAttribute("data-terms", hasTerms);
    const hasMoved = setMarkup(this.terms, terms);
    if (hasMoved) this.terms.scrollTop = 0;
    this.mark(this.pickedMark, this.pickedCell(), isNew || hasMoved);
    if (isNew) this.showCursor(this.hasCursor);
  }

  private pickedCell(): Cell | null {
    const { rows, columns, pooled } = this.answer ?? {};
    if (this.picked === null || !rows || !columns || pooled) return null;
    const width = this.shape.at(-1) ?? 1;
    return [Math.floor(this.picked / width) - rows[0]![1], (this.picked % width) - columns[0]![1]];
  }

  private showCursor(isShown: boolean): void {
    this.hasCursor = isShown;
    this.mark(this.cursorMark, isShown ? this.cursor : null, true);
    if (isShown) this.read();
  }

  /** Lay a frame over one cell of the table or the heat map. */
  private mark(frame: HTMLElement, cell: Cell | null, bringIntoSight: boolean): void {
    const cells = this.grid.querySelector<HTMLElement>(".adept-cells");
    const { rows, columns } = this.answer ?? {};
    if (!cell || !cells || !rows || !columns) return frame.remove();
    const [row, column] = cell;
    if (cells instanceof HTMLTableElement) {
      frame.style.inset = "0";
      cells.rows[row]?.cells[column]?.append(frame);
    } else {
      const [down, across] = [100 / rows.length, 100 / columns.length];
      const [top, left] = [row * down, column * across];
      frame.style.inset = `${top}% ${100 - left - across}% ${100 - top - down}% ${left}%`;
      cells.after(frame);
    }
    if (!bringIntoSight) return;
    // `scrollIntoView` would move the notebook as well.
    const scroller = cells.closest(".adept-scroll")!;
    const [box, view] = [frame.getBoundingClientRect(), scroller.getBoundingClientRect()];
    const [bottom, right] = [view.top + scroller.clientHeight, view.left + scroller.clientWidth];
    scroller.scrollTop += clamp(0, box.bottom - bottom + MARGIN, box.top - view.top - MARGIN);
    scroller.scrollLeft += clamp(0, box.right - right + MARGIN, box.left - view.left - MARGIN);
  }

  private get hasTerms(): boolean {
    return this.stage > 0 && this.answers.offers(`terms:${this.value}:${this.stage}:0`);
  }

  private offers(window: Window): boolean {
    return this.answers.offers(["grid", this.value, 0, ...window].join(":"));
  }

  private hint(): void {
    const pickable = this.hasTerms && this.answer?.rows && !this.answer.pooled;
    const zoom = this.answer?.pooled && this.offers([0, 1, 0, 1]) ? "Click a cell to zoom in." : "";
    this.readout.textContent = pickable ? "Click an element for the terms that make it up." : zoom;
    this.readout.classList.add("adept-muted");
  }

  private buildControls(): void {
    const leading = this.shape.slice(0, -2);
    const [rows = 1, columns = 1] = this.shape.slice(-2);
    const boxes = leading.map((size, dim) =>
      element("input", {
        type: "number",
        min: 0,
        max: size - 1,
        placeholder: "all",
        "aria-label": `Index in dimension ${dim}`,
      }),
    );
    const onInput = () => {
      if (boxes.every((box) => box.value === "")) return this.showWindow(null);
      let slice = 0;
      boxes.forEach((box, dim) => {
        const index = clamp(Math.trunc(Number(box.value)), 0, leading[dim]! - 1);
        box.value = String(index);
        slice = slice * leading[dim]! + index;
      });
      this.showWindow([slice * rows, (slice + 1) * rows, 0, columns]);
    };
    for (const box of boxes) box.addEventListener("input", onInput);
    const hasSlices = boxes.length && this.offers([0, rows, 0, columns]);
    const slice = hasSlices ? ["[", ...boxes.flatMap((box) => [box, ","]), " :, :]"] : [];
    this.controls.replaceChildren(...slice, this.whole);
  }

  private showWindow(window: Window | null): void {
    if (!window) for (const box of this.controls.querySelectorAll("input")) box.value = "";
    [this.window, this.picked, this.cursor] = [window, null, [0, 0]];
    this.render();
  }

  private cell(): [row: GridLine, column: GridLine] | undefined {
    const [row, column] = [
      this.answer?.rows?.[this.cursor[0]],
      this.answer?.columns?.[this.cursor[1]],
    ];
    return row && column && [row, column];
  }

  private pointAt(event: MouseEvent): boolean {
    const target = event.target as Element;
    const { rows, columns } = this.answer ?? {};
    if (!rows || !columns || !target.closest(".adept-cells")) return false;
    this.showCursor(false);
    if (target instanceof HTMLTableCellElement) {
      this.moveTo((target.parentElement as HTMLTableRowElement).sectionRowIndex, target.cellIndex);
    } else {
      const { left, top, width, height } = target.getBoundingClientRect();
      const [down, across] = [(event.clientY - top) / height, (event.clientX - left) / width];
      this.moveTo(Math.floor(down * rows.length), Math.floor(across * columns.length));
    }
    return true;
  }

  private moveTo(row: number, column: number): void {
    const { rows, columns } = this.answer ?? {};
    if (!rows || !columns) return;
    this.cursor = [clamp(row, 0, rows.length - 1), clamp(column, 0, columns.length - 1)];
    this.read();
  }

  private read(): void {
    const { columns, texts, pooled } = this.answer ?? {};
    const where = this.cell()
      ?.map(([label]) => label)
      .filter(Boolean);
    if (!where || !columns || !texts) return;
    const number = texts.split(" ")[this.cursor[0] * columns.length + this.cursor[1]];
    this.readout.classList.remove("adept-muted");
    this.readout.textContent = `[${where.join(", ")}] ${pooled ? "has" : "="} ${number}`;
  }

  private choose(): void {
    const cell = this.cell();
    if (!cell) return;
    const [[, row, top, bottom], [, column, left, right]] = cell;
    const block: Window = [top, bottom, left, right];
    if (this.answer?.pooled) return this.offers(block) ? this.showWindow(block) : undefined;
    this.pick(row * (this.shape.at(-1) ?? 1) + column);
  }

  private pick(flatIndex: number | null): void {
    this.picked = flatIndex;
    this.render();
  }

  private onKey(event: KeyboardEvent): void {
    const moves: Record<string, [number, number]> = {
      ArrowUp: [-1, 0],
      ArrowDown: [1, 0],
      ArrowLeft: [0, -1],
      ArrowRight: [0, 1],
    };
    const move = event.shiftKey && moves[event.key];
    if (move) this.moveTo(this.cursor[0] + move[0], this.cursor[1] + move[1]);
    else if (event.key === "Enter") this.choose();
    else return;
    this.showCursor(true);
    event.preventDefault();
    event.stopPropagation();
  }
}
