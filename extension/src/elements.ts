import type { Answers } from "./answers";
import { button, clamp, element, setMarkup } from "./dom";
import type { GridAnswer, GridLine } from "./protocol";

type Window = [top: number, bottom: number, left: number, right: number];

/** A tensor's elements: slices to choose, numbers on hover, zooming in, and picking one. */
export class Elements {
  readonly root: HTMLElement;
  private controls = element("div", { class: "adept-slices" });
  private grid = element("div", {
    class: "adept-grid",
    tabindex: 0,
    "aria-label": "Elements. Shift and the arrow keys move over them; Enter picks one.",
  });
  private readout = element("p", { class: "adept-readout", "aria-live": "polite" });
  private terms = element("div", { class: "adept-picked" });
  private value = -1;
  private stage = 0;
  private shape: number[] = [];
  private window: Window | null = null;
  private picked: number | null = null;
  private cursor: [row: number, column: number] = [0, 0];
  private answer: GridAnswer | undefined;
  private whole = button("Show all", { class: "adept-link" }, () => this.showWindow(null));

  constructor(private answers: Answers) {
    this.root = element("div", {}, this.controls, this.grid, this.readout, this.terms);
    this.grid.addEventListener("mousemove", (event) => this.pointAt(event));
    this.grid.addEventListener("mouseleave", () => this.hint());
    this.grid.addEventListener("click", (event) => this.pointAt(event) && this.choose());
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
    if (setMarkup(this.grid, this.answers.html(question))) this.hint();
    this.markPicked();
    let terms = "";
    if (this.picked !== null && this.stage) {
      terms = this.answers.html(`terms:${this.value}:${this.stage}:${this.picked}`);
    }
    if (setMarkup(this.terms, terms) && terms) {
      const scroller = this.root.closest(".adept-inspector")!;
      const offset = this.terms.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
      scroller.scrollBy({ top: offset - 110, behavior: "smooth" });
    }
  }

  private markPicked(): void {
    this.grid.querySelector(".adept-chosen")?.classList.remove("adept-chosen");
    const { rows, columns } = this.answer ?? {};
    if (this.picked === null || !rows || !columns) return;
    const width = this.shape.at(-1) ?? 1;
    const row =
      this.grid.querySelector("table")?.rows[Math.floor(this.picked / width) - rows[0]![1]];
    row?.cells[(this.picked % width) - columns[0]![1]]?.classList.add("adept-chosen");
  }

  private hint(): void {
    const pickable = this.stage && this.answer?.rows && !this.answer.pooled;
    this.readout.textContent = pickable ? "Click an element for the terms that make it up." : "";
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
    const slice = boxes.length ? ["slice [", ...boxes.flatMap((box) => [box, ","]), " :, :]"] : [];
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
    const { rows, columns, texts, pooled } = this.answer ?? {};
    if (!rows || !columns || !texts) return;
    this.cursor = [clamp(row, 0, rows.length - 1), clamp(column, 0, columns.length - 1)];
    const where = this.cell()!
      .map(([label]) => label)
      .filter(Boolean);
    const number = texts.split(" ")[this.cursor[0] * columns.length + this.cursor[1]];
    this.readout.classList.remove("adept-muted");
    this.readout.textContent = `[${where.join(", ")}] ${pooled ? "has" : "="} ${number}`;
  }

  private choose(): void {
    const cell = this.cell();
    if (!cell) return;
    const [[, row, top, bottom], [, column, left, right]] = cell;
    if (this.answer?.pooled) return this.showWindow([top, bottom, left, right]);
    this.picked = row * (this.shape.at(-1) ?? 1) + column;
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
    event.preventDefault();
    event.stopPropagation();
  }
}
