import { type Actions, ZOOM_STEP } from "./actions";
import { button, element, svgElement } from "./dom";
import type { Mode, Scene } from "./protocol";

const ICONS = {
  first: "M1 1h2v10H1zM11 1v10L4 6z",
  back: "M9 2v8L3 6z",
  step: "M3 2v8l6-4z",
  last: "M9 1h2v10H9zM1 1v10l7-5z",
  menu: "M2.5 4h7L6 9z",
};

const FORMATS = {
  svg: "SVG, this step",
  html: "HTML that steps offline",
  png: "PNG",
  pdf: "PDF",
  dot: "Graphviz DOT",
};

function icon(name: keyof typeof ICONS): SVGElement {
  const [svg, path] = [svgElement("svg"), svgElement("path")];
  svg.setAttribute("viewBox", "0 0 12 12");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

function face(...parts: (Node | string)[]): HTMLElement {
  return element("span", { class: "adept-face" }, ...parts);
}

function select(label: string, options: Record<string, string>, onChange: (value: string) => void) {
  const choices = Object.entries(options).map(([value, text]) =>
    element("option", { value }, text),
  );
  const made = element("select", { "aria-label": label }, ...choices);
  made.addEventListener("change", () => onChange(made.value));
  return made;
}

function textBox(label: string, placeholder: string, onEnter: (text: string) => void) {
  const box = element("input", {
    type: "text",
    "aria-label": label,
    placeholder,
    spellcheck: "false",
  });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && box.value.trim()) onEnter(box.value);
  });
  return box;
}

/** A button that opens a list. `fill` gets a function that closes it again. */
function menu(label: string, fill: (close: () => void) => HTMLElement[]): HTMLElement {
  const list = element("div", { class: "adept-menu", hidden: "" });
  const setOpen = (open: boolean) => {
    list.hidden = !open;
    // It hangs from the button's right edge, unless a narrow view has no room on the left.
    const room =
      opener.getBoundingClientRect().right -
      root.closest(".adept-toolbar")!.getBoundingClientRect().left;
    list.style.right = `${Math.min(room - list.offsetWidth - 6, 0)}px`;
    opener.setAttribute("aria-expanded", String(open));
  };
  const opener = button(face(label, icon("menu")), { "aria-expanded": "false" }, () =>
    setOpen(list.hidden),
  );
  const close = () => {
    opener.focus();
    setOpen(false);
  };
  list.append(...fill(close));
  const root = element("div", { class: "adept-dropdown" }, opener, list);
  root.addEventListener("focusout", (event) => {
    if (!root.contains(event.relatedTarget as Node | null)) setOpen(false);
  });
  root.addEventListener("keydown", (event) => {
    if (event.key === "Escape") close();
  });
  return root;
}

export class Toolbar {
  readonly root: HTMLElement;
  private counter = element("span", { class: "adept-counter" });
  private player: HTMLButtonElement;
  private backward: HTMLButtonElement[];
  private onward: HTMLButtonElement[];
  private folding: HTMLButtonElement[];
  private colour: HTMLSelectElement;
  private mode: HTMLSelectElement;
  private runMenu: HTMLElement | undefined;

  constructor(actions: Actions, hasKernel: boolean) {
    const control = (content: Node | string, label: string, key: string, action: () => void) =>
      button(content, { "aria-label": label, title: `${label} (${key})` }, action);
    const first = control(face(icon("first")), "First step", "Home", () => actions.first());
    const back = control(face(icon("back"), "Back"), "Back", "←", () => actions.back());
    const step = control(face("Step", icon("step")), "Step", "→", () => actions.step());
    const last = control(face(icon("last")), "Last step", "End", () => actions.last());
    step.classList.add("adept-primary");
    this.folding = [
      control("Over", "Step over the folded card", "O", () => actions.over()),
      ...(hasKernel
        ? [control("Into", "Step into the folded card", "I", () => actions.into())]
        : []),
      control("Out", "Step out of the open group", "U", () => actions.out()),
    ];
    this.player = button("Play", { class: "adept-player", title: "Play or pause (Space)" }, () =>
      actions.play(),
    );
    this.backward = [first, back];
    this.onward = [step, last, ...this.folding];

    this.mode = select("Direction", { backward: "Backward", forward: "Forward" }, (mode) =>
      actions.setMode(mode as Mode),
    );
    const colours = {
      step: "Colour: step",
      gradient: "Colour: gradient",
      device: "Colour: device",
    };
    this.colour = select("Colour by", colours, (colour) => actions.setColour(colour));
    this.runMenu = hasKernel ? this.breakpoints(actions) : undefined;
    const moving = [
      first,
      back,
      step,
      ...this.folding,
      last,
      this.player,
      this.runMenu ?? "",
      this.counter,
    ];
    const looking = [
      textBox("Find a tensor by name", "Find a tensor…", (text) => actions.find(text)),
      this.mode,
      this.colour,
      element(
        "div",
        { class: "adept-joined" },
        control("−", "Zoom out", "-", () => actions.zoom(1 / ZOOM_STEP)),
        control("Fit", "Fit", "F", () => actions.fit()),
        control("+", "Zoom in", "+", () => actions.zoom(ZOOM_STEP)),
      ),
      hasKernel ? this.exports(actions) : "",
    ];
    const sides = [element("div", {}, ...moving), element("div", {}, ...looking)];
    this.root = element(
      "div",
      { class: "adept-toolbar", role: "toolbar", "aria-label": "Stepping" },
      ...sides,
    );
  }

  load(scene: Scene): void {
    const folds = scene.cards.some((card) => card.group !== null || card.parent);
    for (const control of this.folding) control.hidden = !folds;
    this.mode.value = scene.mode;
    this.mode.hidden = !scene.hasBackward;
    if (this.runMenu) this.runMenu.hidden = scene.mode !== "backward";
    // As wide as it will get, so that nothing moves while stepping.
    const all = scene.steps.toLocaleString("en");
    this.counter.dataset.widest = `Step ${all} of ${all}`;
  }

  showStep(step: number, steps: number): void {
    const [now, all] = [step, steps].map((count) => count.toLocaleString("en"));
    this.counter.replaceChildren(
      element("span", {}, element("b", {}, `Step ${now}`), ` of ${all}`),
    );
    // Not `disabled`, which would take the keyboard's focus away from the viewer.
    for (const control of this.backward) control.ariaDisabled = String(step === 0);
    for (const control of this.onward) control.ariaDisabled = String(step === steps);
  }

  showPlaying(playing: boolean): void {
    this.player.textContent = playing ? "Pause" : "Play";
  }

  showColour(colour: string): void {
    this.colour.value = colour;
  }

  private breakpoints(actions: Actions): HTMLElement {
    return menu("Run to", (close) => {
      const run = (until: string) => (text: string) => {
        close();
        actions.runTo(until, text);
      };
      const condition = textBox("Condition", "step.upstream.norm() < 1e-6", run("condition"));
      return [
        button("The next inf or NaN gradient", {}, () => run("non_finite")("")),
        element("label", {}, "A name", textBox("Name", "h", run("name"))),
        element("label", {}, "A Python condition", condition),
      ];
    });
  }

  private exports(actions: Actions): HTMLElement {
    return menu("Export", (close) =>
      Object.entries(FORMATS).map(([format, label]) =>
        button(label, { "data-format": format }, () => {
          close();
          actions.save(format);
        }),
      ),
    );
  }
}
