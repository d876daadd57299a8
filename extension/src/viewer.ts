import { type Actions, listenForKeys } from "./actions";
import { Answers } from "./answers";
import { clamp, download, element, noteMarkup, setMarkup } from "./dom";
import { Graph } from "./graph";
import { Inspector } from "./inspector";
import type { Card, Host, Html, Mode, Reply, Request, Scene, State, StepAnswer } from "./protocol";
import { Scrubber } from "./scrubber";
import { Toolbar } from "./toolbar";

const PLAY_INTERVAL = 1000;
const MESSAGE_SECONDS = 8;

/** The whole viewer. It steps by itself, and asks its host only for layouts and deep detail. */
export class Viewer implements Actions {
  readonly root = element("div", {
    class: "adept-view adept-themed",
    role: "application",
    "aria-label": "Backward pass. Right and left arrows step; up and down arrows select a card.",
  });
  private state: State = { step: 0, selected: -1, colour: "step" };
  private answers: Answers;
  private toolbar: Toolbar;
  private inspector: Inspector;
  private graph = new Graph();
  private scrubber = new Scrubber((step) => this.jump(step));
  private banners = element("div", { class: "adept-banners" });
  private explanation = element("section", {
    class: "adept-explanation",
    "aria-label": "This step",
  });
  private memory = element("div", { class: "adept-memory" });
  private legend = element("div");
  private message = element("div", { class: "adept-message", role: "status" });
  private spoken = element("div", { class: "adept-spoken", "aria-live": "polite" });
  private scene!: Scene;
  /** The value to keep in sight when the next layout arrives. */
  private anchor: number | undefined;
  private asked: string | undefined;
  private playTimer: number | undefined;
  private messageTimer: number | undefined;

  constructor(private host: Host) {
    this.answers = new Answers(host, () => this.showPanels());
    this.toolbar = new Toolbar(this, host.hasKernel);
    this.inspector = new Inspector(this.answers);
    this.graph.root.append(this.message);
    this.root.append(
      this.toolbar.root,
      this.banners,
      this.graph.root,
      this.scrubber.root,
      element("div", { class: "adept-panels" }, this.explanation, this.inspector.root),
      element("div", { class: "adept-footer" }, this.memory, this.legend),
      this.spoken,
    );
    listenForKeys(this.root, this);
    this.root.addEventListener("click", (event) => this.onClick(event));
    this.root.addEventListener("dblclick", (event) => {
      const card = this.cardUnder(event);
      if (card?.group) void this.refold("expand", card.group, card.value);
    });
    // A notebook moves the focus to the cell on a click, unless it is inside already.
    this.root.addEventListener("pointerdown", () => {
      if (!this.root.contains(document.activeElement)) this.root.focus({ preventScroll: true });
    });
  }

  load(scene: Scene, state: Partial<State>): void {
    this.scene = scene;
    Object.assign(this.state, state);
    this.state.step = Math.min(this.state.step, scene.steps);
    this.answers.add(scene.answers);
    this.root.dataset.mode = scene.mode;
    this.root.toggleAttribute("data-tensors", scene.hasTensors);
    this.toolbar.load(scene);
    this.scrubber.load(scene);
    setMarkup(this.banners, scene.banners);
    this.graph.load(scene, this.state.step, this.cardOf(this.anchor ?? this.state.selected));
    this.anchor = undefined;
    this.graph.select(this.selectedIndex());
    this.say(scene.notice, true);
    this.showColour();
    this.showStep();
  }

  /** Take on a change that was made elsewhere: in Python, or in another view of this widget. */
  follow({ step = this.state.step, selected = this.state.selected }: Partial<State>): void {
    if (selected !== this.state.selected) this.showSelection(selected);
    if (step !== this.state.step && step <= this.scene.steps) this.moveTo(step);
  }

  say(text: string, lasting = false): void {
    clearTimeout(this.messageTimer);
    this.message.textContent = text;
    if (text && !lasting)
      this.messageTimer = setTimeout(() => this.say(""), MESSAGE_SECONDS * 1000);
  }

  dispose(): void {
    this.pause();
    this.graph.camera.dispose();
  }

  first(): void {
    this.jump(0);
  }

  back(): void {
    this.jump(this.state.step - 1);
  }

  step(): void {
    this.jump(this.state.step + 1);
  }

  last(): void {
    this.jump(this.scene.steps);
  }

  over(): void {
    this.jump(this.nextStop());
  }

  into(): void {
    const next = this.state.step + 1;
    const group = this.graph.cardAt(next)?.group;
    this.jump(next);
    if (group) void this.refold("expand", group);
  }

  out(): void {
    const next = this.state.step + 1;
    const card = this.graph.cardAt(next);
    const current = this.graph.cardAt(this.state.step);
    const ends = [
      current?.span,
      current && this.scene.frames[current.parent],
      card && this.scene.frames[card.parent],
    ];
    this.jump(ends.find((span) => span && span[1] >= next)?.[1] ?? this.scene.steps);
  }

  play(): void {
    if (this.playTimer !== undefined) return this.pause();
    const advance = () => {
      this.goTo(this.nextStop());
      if (this.state.step === this.scene.steps) this.pause();
    };
    this.playTimer = setInterval(advance, PLAY_INTERVAL);
    this.toolbar.showPlaying(true);
    if (this.state.step === this.scene.steps) this.goTo(0);
    else advance();
  }

  fit(): void {
    this.graph.camera.fit();
  }

  zoom(factor: number): void {
    this.graph.camera.zoom(factor);
  }

  selectNext(direction: 1 | -1): void {
    const cards = this.scene.cards.toSorted(
      (a, b) => b.box[0] + b.box[2] / 2 - a.box[0] - a.box[2] / 2 || a.box[1] - b.box[1],
    );
    const now = cards.findIndex((card) => card.value === this.state.selected);
    const next = now < 0 ? 0 : (now + direction + cards.length) % cards.length;
    this.select(cards[next]!.value);
  }

  deselect(): void {
    if (this.state.selected < 0) this.root.blur(); // hands the keys back to the notebook
    this.select(-1);
  }

  toggleFold(): void {
    const card = this.cardOf(this.state.selected);
    if (card?.group) void this.refold("expand", card.group, card.value);
    else if (card?.parent) void this.refold("collapse", card.parent, card.value);
  }

  find(text: string): void {
    const wanted = text.trim().toLowerCase();
    const { cards } = this.scene;
    const exact = cards.filter((card) => card.name.toLowerCase() === wanted);
    // The kernel may know an exact match inside a folded card.
    const canAsk = this.host.hasKernel && cards.some((card) => card.group);
    const found =
      exact.length || canAsk
        ? exact
        : cards.filter((card) => card.name.toLowerCase().includes(wanted));
    const next =
      found.find((card) => card.value > this.state.selected) ??
      found.toSorted((a, b) => a.value - b.value)[0];
    this.say("");
    if (next) this.select(next.value);
    else if (canAsk) void this.request({ kind: "find", text, after: this.state.selected });
    else this.say(`No card has “${text}” in its name.`);
  }

  runTo(until: string, text: string): void {
    void this.request({ kind: "run", until, text, step: this.state.step }).then((reply) => {
      if (reply?.step !== undefined) this.jump(reply.step);
    });
  }

  setColour(colour: string): void {
    this.state.colour = colour;
    this.showColour();
    this.host.report(this.state);
  }

  setMode(mode: Mode): void {
    this.pause();
    void this.request({ kind: "mode", mode }).then(() => this.toolbar.load(this.scene));
  }

  save(format: string): void {
    const { step, colour } = this.state;
    void this.request({ kind: "export", format, step, colour }).then((reply) => {
      if (reply?.content) download(`${this.scene.mode}-step-${step}.${format}`, reply.content);
    });
  }

  private pause(): void {
    if (this.playTimer === undefined) return;
    clearInterval(this.playTimer);
    this.playTimer = undefined;
    this.toolbar.showPlaying(false);
  }

  /** The next step at which a card on show is done. */
  private nextStop(): number {
    const next = this.state.step + 1;
    return this.graph.cardAt(next)?.span?.[1] ?? next;
  }

  private jump(step: number): void {
    this.pause();
    this.goTo(step);
  }

  private goTo(step: number): void {
    const wanted = clamp(step, 0, this.scene.steps);
    if (wanted === this.state.step) return;
    // Reported first: showing it may ask the kernel, which sends on what was last reported.
    this.host.report({ ...this.state, step: wanted });
    this.moveTo(wanted);
  }

  private moveTo(step: number): void {
    this.state.step = step;
    this.asked = undefined;
    this.graph.showStep(step);
    this.showStep();
  }

  private showStep(): void {
    const { step } = this.state;
    this.root.dataset.step = String(step);
    this.toolbar.showStep(step, this.scene.steps);
    this.scrubber.showStep(step);
    this.showPanels();
  }

  private showPanels(): void {
    const { step, selected } = this.state;
    const hadFocus = this.root.contains(document.activeElement);
    const question = `${this.scene.mode}:${step}`;
    const answer = this.answers.get<StepAnswer>(question);
    const card = this.graph.cardAt(step);
    const markup =
      answer?.html ??
      element("h4", {}, `Inside ${card?.name ?? "the graph"}`).outerHTML +
        noteMarkup(this.answers.excuse(question));
    if (setMarkup(this.explanation, markup) && answer) {
      setMarkup(this.memory, answer.memory);
      this.spoken.textContent = `Step ${step} of ${this.scene.steps}. ${answer.spoken}`;
    }
    const reply = this.asked && this.explanation.querySelector(".adept-reply");
    if (this.asked && reply) {
      setMarkup(
        reply,
        this.answers.get<Html>(this.asked)?.html ?? noteMarkup(this.answers.excuse(this.asked)),
      );
    }
    const shown = selected >= 0 ? selected : (answer?.focus ?? card?.value ?? -1);
    this.inspector.show(shown, this.scene.mode === "backward" ? step : -1);
    // The link that was just used may have gone with the old markup.
    if (hadFocus && !this.root.contains(document.activeElement))
      this.root.focus({ preventScroll: true });
  }

  private showColour(): void {
    const { colour } = this.state;
    const { gradient, heat } = this.scene.legends;
    this.root.dataset.colour = colour;
    this.toolbar.showColour(colour);
    setMarkup(
      this.legend,
      colour === "gradient" ? noteMarkup(gradient) : this.scene.hasTensors ? heat : "",
    );
  }

  private cardOf(value: number): Card | undefined {
    return this.scene.cards.find((card) => card.value === value);
  }

  private selectedIndex(): number {
    return this.scene.cards.findIndex((card) => card.value === this.state.selected);
  }

  private select(value: number): void {
    this.host.report({ ...this.state, selected: value });
    this.showSelection(value);
  }

  private showSelection(value: number): void {
    this.state.selected = value;
    const index = this.selectedIndex();
    this.graph.select(index);
    this.showPanels();
    const card = this.scene.cards[index];
    if (!card) return;
    this.graph.camera.follow(card.box);
    this.spoken.textContent = `Selected: ${this.graph.describe(index)}`;
  }

  private cardUnder(event: Event): Card | undefined {
    const target = (event.target as Element).closest<SVGElement>("[data-card], [data-select]");
    return target
      ? this.scene.cards[Number(target.dataset.card ?? target.dataset.select)]
      : undefined;
  }

  /** Python's markup says what a click means, in `data-` attributes. */
  private onClick(event: MouseEvent): void {
    const target = event.target as Element;
    const onGraph = this.graph.root.contains(target);
    if (onGraph && this.graph.camera.dragged) return;
    const selector =
      "[data-goto], [data-inspect], [data-reveal], [data-ask], [data-expand], [data-collapse]";
    const data = target.closest<HTMLElement>(selector)?.dataset ?? {};
    const card = this.cardUnder(event);
    if (data.goto) this.jump(Number(data.goto));
    if (data.inspect) this.select(Number(data.inspect));
    if (data.reveal) {
      this.select(Number(data.reveal));
      const hidden = !this.cardOf(Number(data.reveal));
      if (hidden && this.host.hasKernel)
        void this.request({ kind: "reveal", value: Number(data.reveal) });
    }
    if (data.ask) {
      this.asked = data.ask;
      this.showPanels();
    }
    if (data.expand) void this.refold("expand", Number(data.expand), card?.value);
    else if (data.collapse) {
      const inside = this.scene.cards.findLast(
        (each) => each.parent === Number(data.collapse) && each.span,
      );
      void this.refold("collapse", Number(data.collapse), inside?.value);
    } else if (onGraph) this.select(card?.value ?? -1);
  }

  private refold(kind: "expand" | "collapse", group: number, anchor?: number): Promise<unknown> {
    this.anchor = anchor;
    return this.request({ kind, group });
  }

  private async request(request: Request): Promise<Reply | undefined> {
    try {
      return await this.host.request(request);
    } catch (error) {
      this.say((error as Error).message);
      return undefined;
    }
  }
}
