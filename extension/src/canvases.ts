import { cardAt, holds } from "./cards";
import type { Canvas, Host, Place } from "./protocol";

/** The canvas that comes nearest to a place, and whether the place has its own card there. */
export interface Found {
  canvas: Canvas;
  isExact: boolean;
}

/** The canvases at hand, for one folding and direction. With each are those around it. */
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

  /** `canvas` and those around it, innermost first. */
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
    const shows = ({ cards, frames }: Canvas) =>
      "value" in place
        ? cards.some((card) => !card.deep && card.values.includes(place.value))
        : "card" in place &&
          (place.card in frames || cards.some((card) => card.group === place.card));
    const canvas =
      "group" in place
        ? this.held.get(place.group)
        : [...this.outward(from), ...this.held.values()].find(shows);
    return { canvas: canvas ?? from, isExact: canvas !== undefined };
  }

  async fetch(place: Place, quietly: boolean): Promise<Canvas> {
    const held = [...this.held.keys()];
    const reply = await this.host.request({ kind: "canvases", place, held }, quietly);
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
