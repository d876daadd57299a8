import { Camera } from "./camera";
import { cardAt } from "./cards";
import { element, prefersStillness, svgElement } from "./dom";
import { at, type Box, type Card, type Scene, type Timeline } from "./protocol";

interface Slot {
  timeline: Timeline<number>;
  shown: number;
  fill(content: string): void;
}

const MOST_PULSES = 24;

/** The graph. Python drew every state of it; this only swaps the parts that a step changes. */
export class Graph {
  readonly root = element("div", { class: "adept-stage" });
  readonly camera: Camera;
  private svg = svgElement("svg");
  private world = svgElement("g");
  private pulses = svgElement("g");
  private slots: Slot[] = [];
  private cards: SVGGElement[] = [];
  private edges: SVGGElement[] = [];
  private scene!: Scene;
  private pulseFrame = 0;

  constructor() {
    this.svg.append(this.world);
    this.svg.setAttribute("role", "group");
    this.root.append(this.svg);
    this.camera = new Camera(this.root, this.world);
  }

  load(scene: Scene, step: number, interest: Card | undefined): void {
    const { picture } = (this.scene = scene);
    this.svg.setAttribute("aria-label", picture.description);
    this.world.innerHTML = picture.body;
    this.world.append(this.pulses);
    this.cards = [...this.world.querySelectorAll<SVGGElement>(".adept-node")];
    this.edges = [...this.world.querySelectorAll<SVGGElement>(".adept-edge")];
    const slot = (number: string | undefined, fill: Slot["fill"]): Slot => ({
      timeline: picture.timelines[Number(number)]!,
      shown: -1,
      fill,
    });
    this.slots = [...this.world.querySelectorAll<SVGGElement>("[data-slot]")].map((part) =>
      slot(part.dataset.slot, (content) => (part.innerHTML = content)),
    );
    for (const card of this.cards) {
      card.setAttribute("role", "button");
      this.slots.push(slot(card.dataset.stateSlot, (state) => (card.dataset.state = state)));
    }
    this.draw(step);
    const card = interest ?? cardAt(scene, Math.max(step, 1));
    this.camera.setContent(picture.width, picture.height, card?.box ?? null);
  }

  showStep(step: number): void {
    this.draw(step);
    const card = cardAt(this.scene, Math.max(step, 1));
    if (card) this.camera.follow(card.box, this.neighbourhood(card));
    cancelAnimationFrame(this.pulseFrame);
    this.pulseFrame = requestAnimationFrame(() => this.sendPulses());
  }

  /** Mark a card, and fade all that it neither depends on nor feeds. */
  select(index: number): void {
    const related = new Set([...this.reach(index, 0), ...this.reach(index, 1)]);
    const fades = (...ends: number[]) => index >= 0 && !ends.every((end) => related.has(end));
    this.cards.forEach((card, number) => {
      card.classList.toggle("adept-selected", number === index);
      card.classList.toggle("adept-faded", fades(number));
    });
    this.edges.forEach((edge, number) => {
      edge.classList.toggle("adept-faded", fades(...this.scene.edges[number]!));
    });
  }

  describe(index: number): string {
    const parts = this.cards[index]?.querySelectorAll("text") ?? [];
    return [...parts].map((part) => part.textContent).join(", ");
  }

  private draw(step: number): void {
    const { fragments } = this.scene.picture;
    for (const slot of this.slots) {
      const wanted = at(slot.timeline, step);
      if (wanted !== slot.shown) slot.fill(fragments[(slot.shown = wanted)]!);
    }
  }

  private reach(start: number, from: 0 | 1): Set<number> {
    const next = new Map<number, number[]>();
    for (const edge of this.scene.edges) {
      const ends = next.get(edge[from]) ?? [];
      ends.push(edge[1 - from]!);
      next.set(edge[from], ends);
    }
    const found = new Set([start]);
    for (const card of found) next.get(card)?.forEach((other) => found.add(other));
    return found;
  }

  /** A card together with the inputs next to it. */
  private neighbourhood(card: Card): Box {
    const { cards, edges } = this.scene;
    const near = edges
      .filter(([, target]) => cards[target] === card)
      .map(([source]) => cards[source]!.box)
      .filter((box) => Math.hypot(box[0] - card.box[0], box[1] - card.box[1]) < 480);
    const boxes = [card.box, ...near];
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
