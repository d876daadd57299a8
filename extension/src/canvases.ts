import { cardAt, cardFor, holds } from "./cards";
import type { Canvas, Host, Place } from "./protocol";

/** The canvas that comes nearest to a place, and whether the place has its own card there. */
export interface Found {
  canvas: Canvas;
  isExact: boolean;
}

/** The canvases at hand, for one folding and direction. */
export class Canvases {
  private held = new Map<number, Canvas>();

  constructor(
    private host: Host,
    first: Canvas[],
  ) {
    this.add(first);
  }

  get root(): Canvas {
    return this.held.get(0)!;
  }

  has(group: number): boolean {
    return this.held.has(group);
  }

  /** `canvas` and those around it that are here, innermost first. */
  outward({ trail }: Canvas): Canvas[] {
    return trail.flatMap((group) => this.held.get(group) ?? []).reverse();
  }

  /** The innermost of those in which a step runs. */
  level(from: Canvas, step: number): Canvas {
    return this.outward(from).find((each) => holds(each.span, step)) ?? this.root;
  }

  /** Of several canvases that show a place, the one nearest to `from`. */
  find(place: Place, from: Canvas): Found {
    if ("step" in place) return this.descend(this.level(from, place.step), place.step);
    const search = (shows: (canvas: Canvas) => boolean) =>
      [...this.outward(from), ...this.held.values()].find(shows);
    let canvas: Canvas | undefined;
    if ("group" in place) {
      canvas = this.held.get(place.group);
    } else if ("value" in place) {
      canvas = search(({ cards }) => cards.some((c) => !c.deep && c.values.includes(place.value)));
    } else {
      // A group that is all of another has no card.
      const outer = this.held.get(place.card)?.trail.at(-2);
      canvas = search((each) => cardFor(each, place) >= 0 || each.group === outer);
    }
    return { canvas: canvas ?? from, isExact: canvas !== undefined };
  }

  /** What the user waits for comes alone. With what is fetched "ahead" come those around it. */
  async fetch(place: Place, why: "link" | "step" | "ahead"): Promise<Canvas> {
    const [held, withOuter] = [[...this.held.keys()], why === "ahead"];
    const request = { kind: "canvases", place, held, withOuter } as const;
    const reply = await this.host.request(request, why !== "link");
    this.add(reply.canvases!);
    return this.held.get(reply.group!)!;
  }

  private add(canvases: Canvas[]): void {
    for (const canvas of canvases) this.held.set(canvas.group, canvas);
  }

  private descend(canvas: Canvas, step: number): Found {
    const card = cardAt(canvas, step);
    const inner = card?.deep ? this.held.get(card.group!) : undefined;
    return inner ? this.descend(inner, step) : { canvas, isExact: !card?.deep };
  }
}
