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
const LETTER_WIDTH = 7.25;
/** For a line's number and its gradient. */
const MARGINS = 115;

/** The lines of the step's function. It moves into the slot that each explanation has for it. */
export class Source {
  private rows = new Rows({ class: "adept-lines" }, LINE_HEIGHT, MOST_LINES * LINE_HEIGHT, {
    make: (index) => this.line(index),
    state: (index) => this.lineState(index),
  });
  private listing: Listing = { lines: [], indent: 0 };
  private listingNumber = "";
  /** Innermost first. */
  private margins: Margin[] = [];
  private mark = [0, 0, 0, 0];
  private mode: Mode = "backward";
  private step = 0;

  constructor(private answers: Answers) {
    this.rows.root.style.maxHeight = `${MOST_LINES * LINE_HEIGHT}px`;
  }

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
    [this.listing, this.listingNumber] = [listing, slot.dataset.listing!];
    this.rows.setCount(listing.lines.length);
    this.rows.root.style.setProperty("--digits", String(String(listing.lines.at(-1)?.[0]).length));
    if (slot.contains(this.rows.root)) return this.rows.draw();
    slot.append(this.rows.root);
    this.rows.restore();
    this.rows.bringIntoSight(
      listing.lines.findIndex(([number]) => number >= this.mark[0]!),
      2,
    );
    this.rows.draw();
  }

  dispose(): void {
    this.rows.dispose();
  }

  /** About how many letters of a line are in sight. */
  private get columns(): number {
    return Math.floor((this.rows.width - MARGINS) / LETTER_WIDTH);
  }

  private entry(line: number): Entry | undefined {
    const holds = ({ loop }: Margin) => !loop || (loop[0] < line && line <= loop[1]);
    return this.margins.find((margin) => margin.lines[line] || holds(margin))?.lines[line];
  }

  private hasArrived(arrival: number | undefined): boolean {
    return this.mode === "backward" && arrival !== undefined && arrival <= this.step;
  }

  private lineState(index: number): string {
    const [number] = this.listing.lines[index]!;
    const entry = this.entry(number);
    const mark = this.mark[0]! <= number && number <= this.mark[2]! && this.mark;
    const { mode, columns, listingNumber } = this;
    return [listingNumber, mode, columns, mark, entry, this.hasArrived(entry?.[2])].join();
  }

  private line(index: number): HTMLElement {
    const [number, text] = this.listing.lines[index]!;
    const [forward, backward, arrival, reading, tone, title] = this.entry(number) ?? [];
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
      element(
        "code",
        { title: text.length > this.columns ? text.trim() : undefined },
        ...this.marked(number, text),
      ),
      this.hasArrived(arrival)
        ? element("b", { class: `adept-${tone}`, title }, reading!)
        : element("b"),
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
    // The start of a long line makes way for the mark.
    const excess = stop - indent - this.columns;
    const from = excess > 0 ? Math.min(indent + excess + 1, start) : indent;
    return [
      (part(indent, from).trim() && "…") + part(from, start),
      stop > start ? element("mark", {}, part(start, stop)) : "",
      part(stop),
    ];
  }
}
