import { type Actions, listenForKeys } from "./actions";
import { cardAt, cardOf, neighbour, stepOut, stepOver } from "./cards";
import { clamp, download, element, hasFocus, noteMarkup, setMarkup } from "./dom";
import { arrange } from "./frame";
import { Graph } from "./graph";
import { Message } from "./message";
import { Panels } from "./panels";
import type { Card, Host, Mode, Reply, Request, Scene, State, Target } from "./protocol";
import { Scrubber } from "./scrubber";
import { Search, type Searched } from "./search";
import { Sidebar } from "./sidebar";
import { Toolbar } from "./toolbar";

const PLAY_INTERVAL = 1000;
const LINKS = ["goto", "inspect", "reveal", "ask", "whole", "more", "enter", "collapse"];

/** The whole viewer. It steps by itself, and asks its host only for layouts and deep detail. */
export class Viewer implements Actions, Searched {
  readonly root = element("div", {
    class: "adept-view adept-themed",
    role: "application",
    "aria-label": "Backward pass. Right and left arrows step; up and down arrows select a card.",
  });
  readonly message = new Message();
  private state: State = { step: 0, selected: -1, colour: "step" };
  private toolbar: Toolbar;
  private panels: Panels;
  private sidebar: Sidebar;
  private search = new Search(this);
  isListing = false;
  private found: Target[] | undefined;
  private graph = new Graph();
  private scrubber = new Scrubber((step) => this.jump(step));
  private banners = element("div", { class: "adept-banners" });
  private breadcrumb = element("nav", { class: "adept-breadcrumb", "aria-label": "Group on show" });
  private legend = element("div");
  private spoken = element("div", { class: "adept-spoken", "aria-live": "polite" });
  private scene!: Scene;
  /** The value to keep in sight when the next layout arrives. */
  private anchor: number | undefined;
  private playTimer: number | undefined;
  private release: () => void;

  constructor(private host: Host) {
    const speak = (text: string) => (this.spoken.textContent = text);
    this.panels = new Panels(host, () => this.showPanels(), speak);
    this.sidebar = new Sidebar(host);
    this.toolbar = new Toolbar(this, this.search.root, host.hasKernel);
    this.graph.root.append(this.message.root);
    this.release = arrange(this.root, {
      toolbar: this.toolbar.root,
      banners: this.banners,
      side: [this.sidebar.root],
      heading: [this.sidebar.toggle, this.breadcrumb],
      stage: this.graph.root,
      scrubber: this.scrubber.root,
      panels: this.panels.root,
      footer: [this.panels.memory, this.legend],
    });
    this.root.append(this.spoken);
    listenForKeys(this.root, this);
    this.root.toggleAttribute("data-offline", !host.hasKernel);
    this.root.addEventListener("fullscreenchange", () =>
      this.toolbar.showFullScreen(this.root.matches(":fullscreen")),
    );
    this.root.addEventListener("click", (event) => this.onClick(event));
    this.root.addEventListener("dblclick", (event) => {
      const card = this.cardUnder(event);
      if (card?.group) this.refold("enter", card.group, card.value);
    });
    // A notebook moves the focus to the cell on a click, unless it is inside already.
    this.root.addEventListener("pointerdown", () => {
      if (!hasFocus(this.root)) this.root.focus({ preventScroll: true });
    });
  }

  load(scene: Scene, state: Partial<State>): void {
    this.scene = scene;
    this.found = scene.targets;
    Object.assign(this.state, state);
    this.state.step = Math.min(this.state.step, scene.steps);
    this.panels.load(scene);
    this.root.dataset.mode = scene.mode;
    this.root.toggleAttribute("data-tensors", scene.hasTensors);
    this.toolbar.load(scene);
    this.scrubber.load(scene);
    this.sidebar.load(scene);
    this.sidebar.showGroup(scene);
    setMarkup(this.banners, scene.banners);
    setMarkup(this.breadcrumb, scene.breadcrumb);
    this.graph.load(scene, this.state.step, cardOf(this.scene, this.anchor ?? this.state.selected));
    this.anchor = undefined;
    this.graph.select(this.selectedIndex());
    this.message.hold(scene.notice);
    this.showColour();
    this.showStep();
  }

  /** Take on a change that was made elsewhere: in Python, or in another view of this widget. */
  follow({ step = this.state.step, selected = this.state.selected }: Partial<State>): void {
    if (selected !== this.state.selected) this.showSelection(selected);
    if (step !== this.state.step && step <= this.scene.steps) this.moveTo(step);
  }

  dispose(): void {
    this.pause();
    this.release();
    this.sidebar.dispose();
    this.scrubber.dispose();
    this.panels.source.dispose();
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
    this.jump(stepOver(this.scene, this.state.step), true);
  }

  into(): void {
    const next = this.state.step + 1;
    const group = cardAt(this.scene, next)?.group;
    this.jump(next);
    if (group) this.refold("enter", group, -1);
  }

  out(): void {
    this.jump(stepOut(this.scene, this.state.step), true);
  }

  play(): void {
    if (this.playTimer !== undefined) return this.pause();
    const advance = () => {
      this.goTo(stepOver(this.scene, this.state.step), true);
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
    this.select(neighbour(this.scene, this.state.selected, direction).value);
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

  toggleFold(): void {
    const card = cardOf(this.scene, this.state.selected);
    if (card?.group) this.refold("enter", card.group, card.value);
    else if (card?.parent) this.refold("collapse", card.parent, card.value);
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

  targets(): Target[] {
    if (this.found) return this.found;
    this.isListing = true;
    void this.request({ kind: "targets" }).then((reply) => {
      this.isListing = false;
      this.found = reply?.targets ?? this.found;
      this.search.refresh();
    });
    return (this.found = this.scene.cards.map(({ name, span, value }) => {
      const [steps, items] = [[span?.[0] ?? -1], [value]];
      return { kind: "tensor", label: name, detail: "", aliases: [], steps, items };
    }));
  }

  visit({ kind, steps, items }: Target, place: number, run: boolean): void {
    const [step, item] = [steps[place]!, items[place]!];
    if (run && step >= 0) this.jump(step);
    if (kind !== "group") this.reveal(item);
    else if (this.host.hasKernel) this.refold("enter", item, -1);
  }

  async runUntil(condition: string): Promise<void> {
    const reply = await this.host.request({ kind: "run", condition, step: this.state.step });
    this.jump(reply.step!);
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
      const part = format === "zip" ? "slides" : `step-${step}`;
      if (reply?.content) download(`${this.scene.mode}-${part}.${format}`, reply.content);
    });
  }

  private pause(): void {
    if (this.playTimer === undefined) return;
    clearInterval(this.playTimer);
    this.playTimer = undefined;
    this.toolbar.showPlaying(false);
  }

  /** With `whole`, a folded card that is done at this step is explained as one. */
  jump(step: number, whole = false): void {
    this.pause();
    this.goTo(step, whole);
  }

  private goTo(step: number, whole = false): void {
    const wanted = clamp(step, 0, this.scene.steps);
    if (wanted === this.state.step) return;
    // Reported first: showing it may ask the kernel, which sends on what was last reported.
    this.host.report({ ...this.state, step: wanted });
    this.moveTo(wanted, whole);
  }

  private moveTo(step: number, whole = false): void {
    this.state.step = step;
    this.panels.turn(whole);
    this.graph.showStep(step);
    this.showStep();
  }

  private showStep(): void {
    const { step } = this.state;
    this.root.dataset.step = String(step);
    this.toolbar.showStep(step, this.scene.steps);
    this.scrubber.showStep(step);
    this.sidebar.showStep(step);
    this.showPanels();
  }

  private showPanels(): void {
    const hadFocus = hasFocus(this.root);
    this.panels.show(this.scene, this.state);
    // The link that was just used may have gone with the old markup.
    if (hadFocus && !hasFocus(this.root)) this.root.focus({ preventScroll: true });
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

  private selectedIndex(): number {
    return this.scene.cards.indexOf(cardOf(this.scene, this.state.selected)!);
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
    this.graph.bringIntoSight(index);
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
    const link = target.closest<HTMLElement>(LINKS.map((name) => `[data-${name}]`).join());
    const data = link?.dataset ?? {};
    const card = this.cardUnder(event);
    if (data.more) link!.ariaExpanded = String(link!.ariaExpanded !== "true");
    else if (data.goto) this.jump(Number(data.goto));
    else if (data.inspect) this.select(Number(data.inspect));
    else if (data.reveal) this.reveal(Number(data.reveal));
    else if (data.ask) this.panels.ask(data.ask);
    else if (data.whole) this.panels.turn(data.whole === "true");
    else if (data.enter) this.refold("enter", Number(data.enter), card?.value ?? -1);
    else if (data.collapse) this.collapse(Number(data.collapse));
    else if (onGraph) this.select(card?.value ?? -1);
    if (data.ask || data.whole) this.showPanels();
  }

  private reveal(value: number): void {
    this.select(value);
    if (this.host.hasKernel && !cardOf(this.scene, value))
      void this.request({ kind: "reveal", value });
  }

  private collapse(group: number): void {
    const inside = this.scene.cards.findLast((card) => card.parent === group && card.span);
    this.refold("collapse", group, inside?.value);
  }

  /** An `anchor` of -1 keeps the current step in sight. */
  private refold(kind: "enter" | "collapse", group: number, anchor?: number): void {
    this.anchor = anchor;
    void this.request({ kind, group });
  }

  private async request(request: Request): Promise<Reply | undefined> {
    try {
      return await this.host.request(request);
    } catch (error) {
      this.message.flash((error as Error).message);
      return undefined;
    }
  }
}
