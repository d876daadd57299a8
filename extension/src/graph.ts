import { Camera } from "./camera";
import { cardAt } from "./cards";
import { element, prefersStillness, svgElement } from "./dom";
import { at, type Box, type Canvas, type Frame, type Layout, type Sight } from "./protocol";

interface Slot {
  number: number;
  shown?: string;
  fill(content: string): void;
}

const MOST_PULSES = 24;

/** The layouts share an edge's content. Each has its own values for the attributes "$0", "$1"... */
function placed(content: string, slot: SVGGElement): string {
  const geometry = slot.dataset.with?.split(";");
  return geometry ? content.replace(/"\$(\d)"/g, (_, at) => `"${geometry[Number(at)]!}"`) : content;
}

/** The graph. Python drew every state of it; this only swaps the parts that a step changes. */
export class Graph {
  readonly root = element("div", { class: "adept-stage" });
  readonly camera: Camera;
  private svg = svgElement("svg");
  private world = svgElement("g");
  private pulses = svgElement("g");
  private under = svgElement("g");
  private nodes = svgElement("g");
  private over = svgElement("g");
  private cardSlots: Slot[] = [];
  private layoutSlots: Slot[] = [];
  private cards: SVGGElement[] = [];
  private canvas!: Canvas;
  private layout: Layout | undefined;
  private step = 0;
  private selected = -1;
  private interest = -1;
  private pulseFrame = 0;
  private patches: Frame["patches"] = {};

  constructor(onResize: () => void) {
    this.world.append(this.under, this.nodes, this.over, this.pulses);
    this.svg.append(this.world);
    this.svg.setAttribute("role", "group");
    this.root.append(this.svg);
    this.camera = new Camera(this.root, this.world, () => {
      this.arrange();
      onResize();
    });
  }

  load(canvas: Canvas, step: number): void {
    this.patches = {};
    [this.canvas, this.step, this.selected, this.layout] = [canvas, step, -1, undefined];
    this.svg.setAttribute("aria-label", canvas.picture.description);
    this.nodes.innerHTML = canvas.picture.cards;
    this.cards = [...this.nodes.querySelectorAll<SVGGElement>(".adept-node")];
    this.cardSlots = this.slotsIn(this.nodes);
    for (const card of this.cards) {
      card.setAttribute("role", "button");
      this.cardSlots.push(this.slot(card.dataset.stateSlot, (is) => (card.dataset.state = is)));
    }
    this.interest = canvas.cards.indexOf(cardAt(canvas, Math.ceil(step || 1))!);
    this.arrange();
  }

  /** A quiz asks half a step before each step. */
  showStep(step: number): void {
    [this.step, this.patches] = [step, {}];
    this.draw();
    const index = this.canvas.cards.indexOf(cardAt(this.canvas, Math.ceil(step || 1))!);
    if (index >= 0) this.bringIntoSight(index, this.neighbourhood(index));
    cancelAnimationFrame(this.pulseFrame);
    this.pulseFrame = requestAnimationFrame(() => this.sendPulses());
  }

  get sight(): Sight {
    const { group, picture } = this.canvas;
    return { group, layout: picture.layouts.indexOf(this.layout!), step: this.step };
  }

  /** Show other numbers in the same places, until the next step or canvas. */
  patch(patches: Frame["patches"]): void {
    this.patches = patches;
    this.draw();
  }

  bringIntoSight(index: number, context?: Box): void {
    this.interest = index;
    this.camera.follow(this.layout!.boxes[index]!, context);
  }

  /** Mark a card, and fade all that it neither depends on nor feeds. */
  select(index: number): void {
    this.selected = index;
    const related = new Set([...this.reach(index, 0), ...this.reach(index, 1)]);
    const fades = (...ends: number[]) => index >= 0 && !ends.every((end) => related.has(end));
    this.cards.forEach((card, number) => {
      card.classList.toggle("adept-selected", number === index);
      card.classList.toggle("adept-faded", fades(number));
    });
    for (const edge of this.under.querySelectorAll<SVGGElement>(".adept-edge")) {
      const ends = [edge.dataset.from, edge.dataset.to].filter(Boolean).map(Number);
      edge.classList.toggle("adept-faded", fades(...ends));
    }
  }

  /** Point out the card that a link led to; with -1, none. */
  mark(index: number): void {
    this.nodes.querySelector(".adept-landed")?.classList.remove("adept-landed");
    const card = this.cards[index];
    if (!card) return;
    card.classList.add("adept-landed");
    this.bringIntoSight(index);
    if (!prefersStillness()) card.animate({ opacity: [1, 0.25, 1, 0.25, 1] }, 700);
  }

  /** Where a card has room for a quiz's box, if one in sight has. */
  get answerPlace(): Element | null {
    const place = this.nodes.querySelector(".adept-answer-place");
    const box = this.layout?.boxes[Number(place?.closest<SVGElement>(".adept-node")!.dataset.card)];
    return box && this.camera.sees(box) ? place : null;
  }

  describe(index: number): string {
    const parts = this.cards[index]?.querySelectorAll("text") ?? [];
    return [...parts].map((part) => part.textContent).join(", ");
  }

  /** Take the layout that suits the stage's width. */
  private arrange(): void {
    const { layouts, steady } = this.canvas.picture;
    const layout = this.camera.choose(layouts);
    if (layout !== this.layout) {
      this.layout = layout;
      [this.under.innerHTML, this.over.innerHTML] = [layout.under, layout.over];
      this.layoutSlots = [...this.slotsIn(this.under), ...this.slotsIn(this.over)];
      for (const part of this.nodes.querySelectorAll<SVGGElement>("[data-place]")) {
        const [x, y] = layout.boxes[Number(part.dataset.place)]!;
        part.setAttribute("transform", `translate(${x} ${y})`);
      }
      this.pulses.replaceChildren();
      this.select(this.selected);
      this.draw();
    }
    this.camera.setContent(layout, steady, layout.boxes[this.interest]);
  }

  private slot(number: string | undefined, fill: Slot["fill"]): Slot {
    return { number: Number(number), fill };
  }

  private slotsIn(layer: SVGGElement): Slot[] {
    return [...layer.querySelectorAll<SVGGElement>("[data-slot]")].map((part) =>
      this.slot(part.dataset.slot, (content) => (part.innerHTML = placed(content, part))),
    );
  }

  private draw(): void {
    const { fragments, timelines } = this.canvas.picture;
    for (const slot of [...this.cardSlots, ...this.layoutSlots]) {
      const wanted =
        this.patches[slot.number] ?? fragments[at(timelines[slot.number]!, this.step)]!;
      if (wanted !== slot.shown) slot.fill((slot.shown = wanted));
    }
  }

  private reach(start: number, from: 0 | 1): Set<number> {
    const next = new Map<number, number[]>();
    for (const edge of this.canvas.edges) {
      const ends = next.get(edge[from]) ?? [];
      ends.push(edge[1 - from]!);
      next.set(edge[from], ends);
    }
    const found = new Set([start]);
    for (const card of found) next.get(card)?.forEach((other) => found.add(other));
    return found;
  }

  /** A card together with the inputs next to it. */
  private neighbourhood(index: number): Box {
    const own = this.layout!.boxes[index]!;
    const near = this.canvas.edges
      .filter(([, target]) => target === index)
      .map(([source]) => this.layout!.boxes[source]!)
      .filter((box) => Math.hypot(box[0] - own[0], box[1] - own[1]) < 480);
    const boxes = [own, ...near];
    const left = Math.min(...boxes.map((box) => box[0])) - 12;
    const top = Math.min(...boxes.map((box) => box[1])) - 12;
    const right = Math.max(...boxes.map((box) => box[0] + box[2])) + 12;
    const bottom = Math.max(...boxes.map((box) => box[1] + box[3])) + 12;
    return [left, top, right - left, bottom - top];
  }

  /** A dot runs along each active edge, the way that the numbers go. */
  private sendPulses(): void {
    this.pulses.replaceChildren();
    if (prefersStillness()) return;
    for (const line of [...this.world.querySelectorAll(".adept-flow")].slice(0, MOST_PULSES)) {
      const dot = svgElement("circle");
      dot.classList.add("adept-pulse");
      dot.setAttribute("r", "5.5");
      dot.setAttribute("fill", line.getAttribute("stroke")!);
      dot.style.offsetPath = `path("${line.getAttribute("d")!}")`;
      this.pulses.append(dot);
      const run = dot.animate(
        { offsetDistance: ["0%", "100%"] },
        { duration: 600, easing: "ease-in-out" },
      );
      run.onfinish = () => dot.remove();
    }
  }
}
