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

const HEADINGS: [Column | undefined, string, string?][] = [
  ["name", "Name"],
  [undefined, "Shape"],
  ["norm", "Norm", "The Euclidean norm of its values"],
  ["gradient", "Gradient", "The Euclidean norm of its gradient so far"],
  ["state", "State"],
];

/** The table of parameters, as they are at the current step. */
export class Parameters {
  private rows = new Rows({ role: "rowgroup", tabindex: 0 }, ROW_HEIGHT, 350, (index) =>
    this.row(index),
  );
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
    this.step = step;
    if (table !== this.table) {
      [this.table, this.order] = [table, [...table.rows.keys()]];
      this.root.setAttribute("aria-rowcount", String(table.rows.length + 1));
      this.rows.setCount(table.rows.length);
      this.sort();
    } else if (this.column === "gradient" || this.column === "state") this.sort();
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

  /** It starts from the last order, which a step hardly changes, so that it is quick. */
  private sort(): void {
    const { rows } = this.table;
    const sign = this.isReversed ? -1 : 1;
    if (this.column === "name") {
      const { compare } = new Intl.Collator("en", { numeric: true });
      this.order.sort((a, b) => sign * compare(rows[a]!.names[0]!, rows[b]!.names[0]!) || a - b);
      return;
    }
    const keys = new Float64Array(rows.length);
    for (let index = 0; this.column && index < rows.length; index++) {
      const gradient = at(rows[index]!.gradients, this.step);
      const size = this.column === "norm" ? rows[index]!.norm[1] : gradient[1];
      // Rows with no number come last, either way.
      keys[index] =
        this.column === "state" ? sign * gradient[3] : size < 0 ? Infinity : -sign * size;
    }
    this.order.sort((a, b) => (keys[a]! < keys[b]! ? -1 : keys[a]! > keys[b]! ? 1 : a - b));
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
