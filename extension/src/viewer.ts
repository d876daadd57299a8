import { type Actions, listenForKeys } from "./actions";
import { Ahead } from "./ahead";
import { cardAt, cardFor, cardOf, neighbour } from "./cards";
import { clamp, download, element, hasFocus, noteMarkup, setMarkup } from "./dom";
import { arrange } from "./frame";
import { Graph } from "./graph";
import { Message } from "./message";
import { Navigator } from "./navigator";
import { Panels } from "./panels";
import type {
  Canvas,
  Card,
  Frame,
  Host,
  Mode,
  Reply,
  Request,
  Scene,
  State,
  Target,
} from "./protocol";
import type { Quiz } from "./quiz";
import { Scrubber } from "./scrubber";
import { Search, type Searched } from "./search";
import { Sidebar } from "./sidebar";
import { Toolbar } from "./toolbar";
import { Touch } from "./touch";

const PLAY_INTERVAL = 1000;
const LINKS = ["goto", "inspect", "reveal", "ask", "whole", "more", "enter", "collapse"];

/** What the canvas does at a step: enter its group, only leave those it is not in, or nothing. */
type Move = "follow" | "over" | "stay";

/** The names of the exports that are of neither one step nor one direction. */
const WHOLE_PASS: Record<string, string> = {
  deck: "slides.pdf",
  tex: "table.tex",
  md: "table.md",
  csv: "table.csv",
};

/** The whole viewer. It steps by itself, and asks its host only for canvases and deep detail. */
export class Viewer implements Actions, Searched {
  readonly root = element("div", {
    class: "adept-view adept-themed",
    role: "application",
    "aria-label": "Backward pass. Right and left arrows step; up and down arrows select a card.",
  });
  readonly message = new Message();
  private state: State = { step: 0, selected: -1, inside: 0, colour: "step" };
  private toolbar: Toolbar;
  private panels: Panels;
  private sidebar: Sidebar;
  private search: Search;
  private graph = new Graph(() => this.showQuiz());
  private scrubber = new Scrubber((step) => this.jump(step));
  private banners = element("div", { class: "adept-banners" });
  private navigator: Navigator;
  private ahead: Ahead;
  private omitted = element("p", { class: "adept-omitted" });
  private legend = element("div");
  private spoken = element("div", { class: "adept-spoken", "aria-live": "polite" });
  private touch: Touch;
  private scene!: Scene;
  private edition: number | undefined;
  private clicked: Canvas | undefined;
  private playTimer: number | undefined;
  private release: () => void;

  constructor(private host: Host) {
    const speak = (text: string) => (this.spoken.textContent = text);
    this.panels = new Panels(
      host,
      () => this.showPanels(),
      speak,
      (step) => this.jump(step),
    );
    this.sidebar = new Sidebar(host);
    this.search = new Search(this, host);
    this.toolbar = new Toolbar(this, this.search.root, host.hasKernel, this.quiz);
    this.navigator = new Navigator(host, {
      showCanvas: (canvas) => this.showCanvas(canvas),
      land: (place) => {
        this.message.withdraw();
        this.graph.mark(cardFor(this.canvas, place));
      },
      complain: (error) => this.message.flash(error.message),
      step: () => this.cursor,
    });
    this.ahead = new Ahead(
      host,
      this.panels.answers,
      this.search,
      this.navigator,
      () => this.position,
    );
    this.touch = new Touch(host, this.graph.root, {
      where: () => ({ step: this.moment, width: this.graph.root.clientWidth }),
      select: (value) => this.select(value),
      showFrame: (frame) => this.showFrame(frame),
      say: (text) => (text ? this.message.flash(text) : this.message.hold("")),
    });
    this.panels.inspector.root.firstElementChild!.after(this.touch.panel);
    this.graph.root.append(this.message.root);
    this.release = arrange(this.root, {
      toolbar: this.toolbar.root,
      banners: this.banners,
      side: [this.sidebar.root],
      heading: [
        this.sidebar.toggle,
        this.navigator.breadcrumb,
        this.touch.controls,
        this.navigator.following,
      ],
      stage: this.graph.root,
      scrubber: this.scrubber.root,
      panels: this.panels.root,
      footer: [this.panels.memory, this.legend, this.omitted],
    });
    this.root.append(this.spoken);
    listenForKeys(this.root, this);
    this.root.addEventListener("keydown", (event) => this.quiz.catchKey(event), { capture: true });
    this.root.toggleAttribute("data-offline", !host.hasKernel);
    this.root.addEventListener("fullscreenchange", () =>
      this.toolbar.showFullScreen(this.root.matches(":fullscreen")),
    );
    this.root.addEventListener("click", (event) => this.onClick(event));
    // A notebook moves the focus to the cell on a click, unless it is inside already.
    this.root.addEventListener("pointerdown", () => {
      if (!hasFocus(this.root)) this.root.focus({ preventScroll: true });
    });
  }

  load(scene: Scene, state: Partial<State>): void {
    const isOutdated = this.edition !== scene.edition;
    if (isOutdated) this.panels.answers.forget();
    [this.scene, this.edition] = [scene, scene.edition];
    this.touch.load(scene);
    this.search.load(scene);
    Object.assign(this.state, state);
    this.state.step = Math.min(this.state.step, scene.steps);
    this.panels.load(scene);
    this.quiz.noteFocus();
    this.quiz.load(scene.isQuiz, scene.steps, this.state.step);
    this.root.toggleAttribute("data-quiz", scene.isQuiz);
    this.root.dataset.mode = scene.mode;
    this.root.toggleAttribute("data-tensors", scene.hasTensors);
    this.toolbar.load(scene);
    this.scrubber.load(scene);
    this.sidebar.load(scene, isOutdated);
    setMarkup(this.banners, scene.banners);
    this.omitted.textContent = scene.omitted ?? "";
    this.message.hold(scene.notice);
    this.navigator.load(scene, this.state.inside);
    this.showStep();
    this.ahead.startOver(scene);
  }

  /** Take on a change that was made elsewhere: in Python, or in another view of this widget. */
  follow(change: Partial<State>): void {
    const { step, selected, inside } = { ...this.state, ...change };
    if (inside !== this.state.inside) this.navigator.visit({ group: inside });
    if (selected !== this.state.selected) this.showSelection(selected);
    if (step === this.state.step || step > this.scene.steps) return;
    this.quiz.skipTo(step);
    this.moveTo(step, "follow");
  }

  dispose(): void {
    this.pause();
    this.release();
    this.sidebar.dispose();
    this.scrubber.dispose();
    this.ahead.dispose();
    this.panels.source.dispose();
    this.graph.camera.dispose();
  }

  first(): void {
    this.jump(0);
  }

  back(): void {
    this.jump(this.cursor - 1);
  }

  step(): void {
    this.jump(this.state.step + 1);
  }

  last(): void {
    this.jump(this.scene.steps);
  }

  over(): void {
    this.jump(this.navigator.stepOver(this.state.step), "over");
  }

  /** Enters the selected card; or else the folded one that the next step runs in. */
  into(): void {
    const selected = cardOf(this.canvas, this.state.selected)?.group;
    if (selected) return this.enter(selected);
    const next = Math.min(this.state.step + 1, this.scene.steps);
    const level = this.navigator.level(next);
    this.jump(next, "stay");
    this.navigator.visit({ group: cardAt(level, next)?.group ?? level.group });
  }

  out(): void {
    const step = this.navigator.stepOut(this.state.step, this.scene.steps);
    this.jump(step, "stay");
    this.panels.turn(true);
    this.up();
    this.showPanels();
  }

  up(): void {
    const { group } = this.canvas;
    if (group) this.navigator.visit({ card: group });
  }

  play(): void {
    if (this.playTimer !== undefined) return this.pause();
    const advance = () => {
      this.goTo(this.navigator.stepOver(this.state.step), "over");
      if (this.state.step === this.scene.steps) this.pause();
    };
    this.playTimer = setInterval(advance, PLAY_INTERVAL);
    this.toolbar.showPlaying(true);
    if (this.state.step === this.scene.steps) this.goTo(0, "over");
    else advance();
  }

  fit(): void {
    this.graph.camera.fit();
  }

  zoom(factor: number): void {
    this.graph.camera.zoom(factor);
  }

  selectNext(direction: 1 | -1): void {
    this.select(neighbour(this.canvas, this.state.selected, direction).value);
  }

  /** Clears the selection; with none, hands the keys back to the notebook. */
  escape(): void {
    const around = this.root.parentElement!;
    const cell =
      around.closest<HTMLElement>(".jp-Cell") ?? around.closest<HTMLElement>("[tabindex]");
    this.root.focus({ preventScroll: true });
    if (this.state.selected >= 0) this.select(-1);
    else if (cell) cell.focus({ preventScroll: true });
    else if (this.host.hasKernel) this.root.blur();
  }

  toggleFullScreen(): void {
    void (document.fullscreenElement ? document.exitFullscreen() : this.root.requestFullscreen());
  }

  /** Enters the selected card, or that of the step. A selected card in a frame folds the frame. */
  open(): void {
    const selected = cardOf(this.canvas, this.state.selected);
    const card = selected ?? cardAt(this.canvas, this.state.step);
    if (card?.group) this.enter(card.group);
    else if (selected?.parent) void this.request({ kind: "collapse", group: selected.parent });
  }

  find(): void {
    this.search.focus();
  }

  get hasConditions(): boolean {
    return this.host.hasKernel && this.scene.mode === "backward";
  }

  get position(): { step: number; steps: number } {
    return { step: this.state.step, steps: this.scene.steps };
  }

  get cards(): Card[] {
    return this.canvas.cards;
  }

  visit({ kind, label, steps, items }: Target, place: number, run: boolean): void {
    if (kind === "parameter") return this.sidebar.showParameter(label);
    const [step, item] = [steps[place]!, items[place]!];
    const runs = run && step >= 0;
    if (runs) this.jump(step, "stay");
    // What is reached by its step is not selected, so that the inspector goes on with the steps.
    const selects = kind === "tensor" || (kind !== "group" && !runs);
    this.select(selects ? item : -1);
    this.navigator.visit(kind === "group" ? { card: item } : selects ? { value: item } : { step });
  }

  runTo(step: number): void {
    this.jump(step, "stay");
    this.navigator.visit({ step });
  }

  async runUntil(condition: string): Promise<void> {
    const reply = await this.host.request({ kind: "run", condition, step: this.state.step });
    this.runTo(reply.step!);
  }

  setColour(colour: string): void {
    this.state.colour = colour;
    this.showColour();
    this.host.report({ colour });
  }

  setMode(mode: Mode): void {
    this.pause();
    if (mode !== this.scene.mode) void this.request({ kind: "mode", mode });
  }

  save(format: string): void {
    const { step, colour } = this.state;
    void this.request({ kind: "export", format, step, colour }).then((reply) => {
      const part = format === "zip" ? "slides" : `step-${step}`;
      const name = WHOLE_PASS[format] ?? `${this.scene.mode}-${part}.${format}`;
      if (reply?.content) download(name, reply.content);
    });
  }

  private pause(): void {
    if (this.playTimer === undefined) return;
    clearInterval(this.playTimer);
    this.playTimer = undefined;
    this.toolbar.showPlaying(false);
  }

  private get canvas(): Canvas {
    return this.navigator.canvas;
  }

  private get quiz(): Quiz {
    return this.panels.quiz;
  }

  /** The step that is on show; a quiz asks about it before it has run. */
  private get cursor(): number {
    return this.state.step + Number(this.quiz.isAsking);
  }

  private get moment(): number {
    return (this.state.step + this.cursor) / 2;
  }

  private jump(step: number, move: Move = "follow"): void {
    this.pause();
    this.goTo(step, move);
  }

  private goTo(step: number, move: Move): void {
    const before = this.moment;
    const wanted = clamp(this.quiz.admit(step), 0, this.scene.steps);
    if (wanted === this.state.step && this.moment === before) {
      if (move === "follow") this.navigator.follow(this.cursor);
      if (this.quiz.isAsking) this.showPanels();
      return;
    }
    // Reported first: showing it may ask the kernel, which sends on what was last reported.
    this.host.report({ step: wanted });
    this.moveTo(wanted, move);
  }

  private moveTo(step: number, move: Move): void {
    this.state.step = step;
    this.panels.turn(move === "over");
    if (move === "follow") this.navigator.follow(this.cursor);
    else if (move === "over") this.navigator.keepUp(this.cursor);
    this.graph.mark(-1);
    this.graph.showStep(this.moment);
    this.showStep();
    this.ahead.look();
  }

  private enter(group: number): void {
    if (cardOf(this.canvas, this.state.selected)?.group === group) this.select(-1);
    this.navigator.visit({ group });
  }

  private showCanvas(canvas: Canvas): void {
    if (canvas.group !== this.state.inside) this.host.report({ inside: canvas.group });
    this.state.inside = canvas.group;
    this.root.dataset.inside = canvas.path;
    this.sidebar.showGroup(canvas);
    this.quiz.noteFocus();
    this.graph.load(canvas, this.moment, undefined);
    this.graph.select(this.selectedIndex());
    this.showColour();
    this.showPanels();
    this.ahead.look();
  }

  private showFrame({ canvas, answers }: Frame): void {
    this.panels.answers.forget();
    this.panels.answers.add(answers);
    this.graph.load(canvas, this.moment, undefined);
    this.graph.select(this.selectedIndex());
    this.showPanels();
  }

  private showStep(): void {
    const { step } = this.state;
    this.root.dataset.step = String(step);
    this.root.toggleAttribute("data-asking", this.quiz.isAsking);
    this.toolbar.showStep(this.cursor, this.scene.steps, this.quiz.isAsking);
    this.scrubber.showStep(step);
    this.sidebar.showStep(step);
    this.showPanels();
  }

  private showPanels(): void {
    const hadFocus = hasFocus(this.root);
    this.panels.show(this.scene, this.canvas, this.state);
    this.touch.show(this.state.selected);
    this.showQuiz();
    // The link that was just used may have gone with the old markup.
    if (hadFocus && !hasFocus(this.root)) this.root.focus({ preventScroll: true });
  }

  private showQuiz(): void {
    this.quiz.noteFocus();
    this.quiz.show(this.state.step, this.quiz.isAsking ? this.graph.answerPlace : null);
    this.quiz.limitLinks(this.panels.root);
  }

  private showColour(): void {
    const { colour } = this.state;
    const [gradient, heat] = [this.canvas.legend, this.scene.heatLegend];
    this.root.dataset.colour = colour;
    this.toolbar.showColour(colour);
    setMarkup(
      this.legend,
      colour === "gradient" ? noteMarkup(gradient) : this.scene.hasTensors ? heat : "",
    );
  }

  private selectedIndex(): number {
    return this.canvas.cards.indexOf(cardOf(this.canvas, this.state.selected)!);
  }

  private select(value: number): void {
    this.host.report({ selected: value });
    this.showSelection(value);
  }

  private showSelection(value: number): void {
    this.state.selected = value;
    const index = this.selectedIndex();
    this.graph.select(index);
    this.showPanels();
    const card = this.canvas.cards[index];
    if (!card) return;
    this.graph.bringIntoSight(index);
    this.spoken.textContent = `Selected: ${this.graph.describe(index)}`;
  }

  private cardUnder(event: Event): Card | undefined {
    const target = (event.target as Element).closest<SVGElement>("[data-card], [data-select]");
    return target
      ? this.canvas.cards[Number(target.dataset.card ?? target.dataset.select)]
      : undefined;
  }

  /** Python's markup says what a click means, in `data-` attributes. */
  private onClick(event: MouseEvent): void {
    const target = event.target as Element;
    const onGraph = this.graph.root.contains(target);
    if (onGraph && this.graph.camera.dragged) return;
    // The first click of two may have put another group under the pointer.
    if (event.detail <= 1) this.clicked = this.canvas;
    else if (onGraph && this.clicked !== this.canvas) return;
    const link = target.closest<HTMLElement>(LINKS.map((name) => `[data-${name}]`).join());
    const data = link?.dataset ?? {};
    const card = this.cardUnder(event);
    if (data.more) link!.ariaExpanded = String(link!.ariaExpanded !== "true");
    else if (data.goto) this.runTo(Number(data.goto));
    else if (data.inspect) this.select(Number(data.inspect));
    else if (data.reveal) this.reveal(Number(data.reveal));
    else if (data.ask) this.panels.ask(data.ask);
    else if (data.whole) this.panels.turn(data.whole === "true");
    else if (data.enter) this.enter(Number(data.enter));
    else if (data.collapse) void this.request({ kind: "collapse", group: Number(data.collapse) });
    else if (card?.group && event.detail === 2) this.enter(card.group);
    else if (onGraph) this.select(card?.value ?? -1);
    if (data.ask || data.whole) this.showPanels();
    this.quiz.limitLinks(this.panels.root); // a tab may have brought others
  }

  private reveal(value: number): void {
    this.select(value);
    this.navigator.visit({ value });
  }

  private async request(request: Request): Promise<Reply | undefined> {
    try {
      this.message.withdraw();
      return await this.host.request(request);
    } catch (error) {
      this.message.flash((error as Error).message);
      return undefined;
    }
  }
}
