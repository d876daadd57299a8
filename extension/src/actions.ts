import type { Mode } from "./protocol";

/** What the user can do, by toolbar or by key. */
export interface Actions {
  first(): void;
  back(): void;
  step(): void;
  last(): void;
  over(): void;
  into(): void;
  out(): void;
  play(): void;
  fit(): void;
  zoom(factor: number): void;
  selectNext(direction: 1 | -1): void;
  escape(): void;
  open(): void;
  up(): void;
  find(): void;
  toggleFullScreen(): void;
  setColour(colour: string): void;
  setMode(mode: Mode): void;
  save(format: string): void;
}

export const ZOOM_STEP = 1.25;

const KEYS: Record<string, (actions: Actions) => void> = {
  ArrowRight: (actions) => actions.step(),
  ArrowLeft: (actions) => actions.back(),
  Home: (actions) => actions.first(),
  End: (actions) => actions.last(),
  " ": (actions) => actions.play(),
  o: (actions) => actions.over(),
  i: (actions) => actions.into(),
  u: (actions) => actions.out(),
  ArrowDown: (actions) => actions.selectNext(1),
  ArrowUp: (actions) => actions.selectNext(-1),
  Enter: (actions) => actions.open(),
  Backspace: (actions) => actions.up(),
  "/": (actions) => actions.find(),
  f: (actions) => actions.fit(),
  "+": (actions) => actions.zoom(ZOOM_STEP),
  "=": (actions) => actions.zoom(ZOOM_STEP),
  "-": (actions) => actions.zoom(1 / ZOOM_STEP),
};

export function listenForKeys(root: HTMLElement, actions: Actions): void {
  root.tabIndex = 0;
  root.setAttribute("data-lm-suppress-shortcuts", "true");
  root.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    event.stopPropagation(); // or the notebook would take letters for its own commands
    if (event.key === "Escape") return actions.escape();
    const target = event.target as Element;
    const action = KEYS[event.key.length > 1 ? event.key : event.key.toLowerCase()];
    if (!action || target.closest("input:not([type=checkbox]), select")) return;
    if (target.closest("button, summary, input") && (event.key === "Enter" || event.key === " "))
      return;
    event.preventDefault();
    action(actions);
  });
}
