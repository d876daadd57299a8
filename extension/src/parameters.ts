import type { Answers } from "./answers";
import { button, element, setMarkup } from "./dom";
import { ROW_HEIGHT } from "./outline";
import { at, type Timeline } from "./protocol";
import { Rows } from "./rows";

interface Parameter {
  names: string[];
  shape: string;
  /** Null if the pass has no op that uses it. */
  value: number | null;
  norm: [text: string, size: number];
  gradients: Timeline<[text: string, size: number, tone: string, state: number]>;
}

interface Table {
  rows: Parameter[];
  states: [text: string, tone: string][];
}

type Column = "name" | "norm" | "gradient" | "state";

const FEW = 16;
const HEADINGS: [Column | undefined, string, string?][] = [
  ["name", "Name"],
  [undefined, "Shape"],
  ["norm", "Norm", "The Euclidean norm of its values"],
  ["gradient", "Gradient", "The Euclidean norm of its gradient so far"],
  ["state", "State"],
];

/** The table of parameters, as they are at the current step. */
export class Parameters {
  private rows = new Rows({ role: "rowgroup", tabindex: 0 }, ROW_HEIGHT, 350, {
    make: (index) => this.row(index),
    state: (index) => this.rowState(index),
  });
  private head = element("div", { role: "row" });
  private status = element("div", { class: "adept-status" });
  readonly root = element(
    "div",
    { class: "adept-parameters", role: "grid", "aria-label": "Parameters" },
    this.head,
    this.status,
    this.rows.root,
  );
  private table: Table = { rows: [], states: [] };
  /** Indices of the table's rows, from the top down. */
  private order: number[] = [];
  private keys: number[] = [];
  /** By step, the rows whose gradient it changes. */
  private changes = new Map<number, number[]>();
  private column: Column | undefined;
  private isReversed = false;
  private step = 0;
  private focused = -1;
  private wanted: string | undefined;

  constructor(private answers: Answers) {
    for (const [column, text, title] of HEADINGS) {
      const label = column ? button(text, { title }, () => this.sortBy(column)) : text;
      this.head.append(element("span", { role: "columnheader", "data-column": column }, label));
    }
    this.rows.root.addEventListener("keydown", (event) => this.onKey(event));
    this.rows.root.addEventListener("click", (event) => {
      const row = (event.target as Element).closest<HTMLElement>("[data-row]");
      this.focused = this.order[Number(row?.dataset.row)] ?? this.focused;
      // Not at once: the click has yet to reach the viewer, through this row.
      requestAnimationFrame(() => this.rows.draw());
    });
  }

  show(step: number): void {
    const table = this.answers.get<Table>("parameters");
    const isEmpty = table?.rows.length === 0;
    setMarkup(
      this.status,
      isEmpty ? "No parameters." : table ? "" : this.answers.html("parameters"),
    );
    if (!table) return;
    const before = this.step;
    this.step = step;
    if (table !== this.table) {
      [this.table, this.order] = [table, [...table.rows.keys()]];
      this.root.setAttribute("aria-rowcount", String(table.rows.length + 1));
      for (const [row, { gradients }] of table.rows.entries())
        for (const [from] of gradients) {
          if (!this.changes.has(from)) this.changes.set(from, []);
          this.changes.get(from)!.push(row);
        }
      this.rows.setCount(table.rows.length);
      this.sort();
    } else if (step !== before && (this.column === "gradient" || this.column === "state"))
      this.sortAfterStep(before);
    if (this.wanted !== undefined) {
      this.focus(this.order.findIndex((row) => table.rows[row]!.names[0] === this.wanted));
      this.wanted = undefined;
    }
    this.rows.draw();
  }

  /** The next `show` goes to this parameter. */
  goTo(name: string): void {
    this.wanted = name;
  }

  dispose(): void {
    this.rows.dispose();
  }

  /** A second click reverses the order, and a third brings back the model's own. */
  private sortBy(column: Column): void {
    const isAgain = column === this.column;
    this.column = isAgain && this.isReversed ? undefined : column;
    this.isReversed = isAgain && !this.isReversed;
    const isDescending = (column === "norm" || column === "gradient") !== this.isReversed;
    for (const heading of this.head.children as Iterable<HTMLElement>) {
      const isSorted = this.column && heading.dataset.column === column;
      heading.ariaSort = isSorted ? (isDescending ? "descending" : "ascending") : null;
    }
    this.sort();
    this.rows.bringIntoSight(0);
    this.rows.draw();
  }

  private sort(): void {
    const { rows } = this.table;
    if (this.column === "name") {
      const { compare } = new Intl.Collator("en", { numeric: true });
      const sign = this.isReversed ? -1 : 1;
      this.order.sort((a, b) => sign * compare(rows[a]!.names[0]!, rows[b]!.names[0]!) || a - b);
      return;
    }
    this.keys = rows.map((row) => this.key(row));
    this.order.sort((a, b) => this.compare(a, b));
  }

  /** One step changes few rows, so only those move. */
  private sortAfterStep(before: number): void {
    const changed = this.changes.get(Math.max(before, this.step)) ?? [];
    if (Math.abs(this.step - before) > 1 || changed.length > FEW) return this.sort();
    for (const row of changed) {
      this.order.splice(this.order.indexOf(row), 1);
      this.keys[row] = this.key(this.table.rows[row]!);
      const place = this.order.findIndex((other) => this.compare(row, other) < 0);
      this.order.splice(place < 0 ? this.order.length : place, 0, row);
    }
  }

  /** Rows with no number come last, either way. */
  private key({ norm, gradients }: Parameter): number {
    const [, gradient, , state] = at(gradients, this.step);
    const sign = this.isReversed ? -1 : 1;
    const size = this.column === "norm" ? norm[1] : gradient;
    if (this.column === undefined) return 0;
    return this.column === "state" ? sign * state : size < 0 ? Infinity : -sign * size;
  }

  private compare(a: number, b: number): number {
    return this.keys[a] === this.keys[b] ? a - b : this.keys[a]! - this.keys[b]!;
  }

  private rowState(index: number): string {
    const row = this.order[index]!;
    return [row, row === this.focused, at(this.table.rows[row]!.gradients, this.step)].join();
  }

  private row(index: number): HTMLElement {
    const { names, shape, value, norm, gradients } = this.table.rows[this.order[index]!]!;
    const [gradient, , tone, state] = at(gradients, this.step);
    const [stateText, stateTone] = this.table.states[state]!;
    const cell = (text: string, tone?: string, title?: string) =>
      element("span", { role: "gridcell", class: tone && `adept-${tone}`, title }, text);
    return element(
      "div",
      {
        role: "row",
        class: this.order[index] === this.focused ? "adept-focused" : undefined,
        "aria-rowindex": index + 2,
        "data-row": index,
        "data-name": names[0],
        "data-reveal": value ?? undefined,
      },
      cell(names.join(" = "), undefined, names.join("\n")),
      cell(shape, "muted", shape),
      cell(norm[0]),
      cell(gradient, tone),
      cell(stateText, stateTone),
    );
  }

  private focus(index: number): void {
    this.focused = this.order[index] ?? this.focused;
    this.rows.bringIntoSight(index);
    this.rows.draw();
  }

  private onKey(event: KeyboardEvent): void {
    const index = this.order.indexOf(this.focused);
    const moved = this.rows.afterKey(event.key, index);
    if (moved !== undefined) this.focus(moved);
    else if (event.key === "Enter") this.rows.click(index);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}
