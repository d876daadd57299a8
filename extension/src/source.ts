import type { Answers } from "./answers";
import { element } from "./dom";
import type { Mode, Span } from "./protocol";
import { Rows } from "./rows";

interface Listing {
  lines: [number: number, text: string][];
  indent: number;
}

type Entry = [
  forwardStep: number,
  backwardStep: number | null,
  arrival?: number,
  reading?: string,
  tone?: string,
  title?: string,
];

/** Of one call of a function; or of one turn of the loop on the lines `loop`. */
interface Margin {
  parent: number | null;
  loop: Span | null;
  lines: Record<number, Entry>;
}

const LINE_HEIGHT = 18;
const MOST_LINES = 6;

/** The lines of the step's function. It moves into the slot that each explanation has for it. */
export class Source {
  private rows = new Rows({ class: "adept-lines" }, LINE_HEIGHT, MOST_LINES * LINE_HEIGHT, (at) =>
    this.line(at),
  );
  private listing: Listing = { lines: [], indent: 0 };
  /** Innermost first. */
  private margins: Margin[] = [];
  private mark = [0, 0, 0, 0];
  private mode: Mode = "backward";
  private step = 0;

  constructor(private answers: Answers) {}

  show(explanation: HTMLElement, mode: Mode, step: number): void {
    const slot = explanation.querySelector<HTMLElement>(".adept-source");
    if (!slot) return;
    const listing = this.answers.get<Listing>(`listing:${slot.dataset.listing}`);
    if (!listing) return;
    [this.mode, this.step, this.margins] = [mode, step, []];
    this.mark = slot.dataset.mark!.split(" ").map(Number);
    for (let visit: number | null = Number(slot.dataset.visit); visit !== null;) {
      const margin: Margin | undefined = this.answers.get<Margin>(`margin:${visit}`);
      if (margin) this.margins.push(margin);
      visit = margin?.parent ?? null;
    }
    if (listing !== this.listing) this.load(listing);
    if (slot.contains(this.rows.root)) return this.rows.draw();
    slot.append(this.rows.root);
    this.rows.restore();
    this.rows.bringIntoSight(
      listing.lines.findIndex(([number]) => number >= this.mark[0]!),
      2,
    );
    this.rows.draw();
    requestAnimationFrame(() => this.bringMarkIntoSight());
  }

  dispose(): void {
    this.rows.dispose();
  }

  private load(listing: Listing): void {
    this.listing = listing;
    const { lines, indent } = listing;
    const longest = lines.reduce((most, [, text]) => Math.max(most, text.length - indent), 0);
    const { style } = this.rows.root;
    style.setProperty("--columns", String(longest));
    style.setProperty("--digits", String(String(lines.at(-1)?.[0]).length));
    style.setProperty("--most", String(MOST_LINES));
    this.rows.setCount(lines.length);
  }

  private bringMarkIntoSight(): void {
    const { root } = this.rows;
    const mark = root.querySelector("mark");
    if (!mark) return;
    const [number, , margin] = [...mark.closest(".adept-line")!.children].map((part) =>
      part.getBoundingClientRect(),
    );
    const { left, right } = mark.getBoundingClientRect();
    root.scrollLeft += Math.min(Math.max(right - margin!.left, 0), left - number!.right);
  }

  private entry(line: number): Entry | undefined {
    const holds = ({ loop }: Margin) => !loop || (loop[0] < line && line <= loop[1]);
    return this.margins.find((margin) => margin.lines[line] || holds(margin))?.lines[line];
  }

  private line(index: number): HTMLElement {
    const [number, text] = this.listing.lines[index]!;
    const [forward, backward, arrival, reading, tone, title] = this.entry(number) ?? [];
    const hasArrived = this.mode === "backward" && arrival !== undefined && arrival <= this.step;
    const skipped = index ? number - this.listing.lines[index - 1]![0] - 1 : 0;
    const row = element(
      "div",
      {
        class: "adept-line",
        "data-goto": (this.mode === "backward" ? backward : forward) ?? undefined,
      },
      element(
        "span",
        { title: skipped ? "Lines that ran no op are left out" : undefined },
        String(number),
      ),
      element("code", {}, ...this.marked(number, text)),
      hasArrived ? element("b", { class: `adept-${tone}`, title }, reading!) : element("b"),
    );
    row.classList.toggle("adept-after-gap", skipped > 0);
    row.classList.toggle("adept-current", number === this.mark[0]);
    return row;
  }

  private marked(number: number, text: string): (Node | string)[] {
    const [first, left, last, right] = this.mark as [number, number, number, number];
    const letters = [...text]; // Python counts code points
    const part = (start: number, stop?: number) => letters.slice(start, stop).join("");
    const { indent } = this.listing;
    if (number < first || number > last) return [part(indent)];
    const start = Math.max(number === first ? left : text.search(/\S/), indent);
    const stop = Math.max(number === last ? right : letters.length, start);
    return [
      part(indent, start),
      stop > start ? element("mark", {}, part(start, stop)) : "",
      part(stop),
    ];
  }
}
