import { button, element } from "./dom";

const MOVES: Record<string, (now: number, count: number) => number> = {
  ArrowDown: (now, count) => (now + 1) % count,
  ArrowUp: (now, count) => (Math.max(now, 0) + count - 1) % count,
  Home: () => 0,
  End: (_, count) => count - 1,
};

/** A list hangs from the right edge of what opens it, unless a narrow view has no room for that. */
export function hang(list: HTMLElement, opener: HTMLElement): void {
  const room =
    opener.getBoundingClientRect().right -
    opener.closest(".adept-toolbar")!.getBoundingClientRect().left;
  list.style.right = `${Math.min(room - list.offsetWidth - 6, 0)}px`;
}

export function menuItem(label: string, action: () => void, key?: string): HTMLButtonElement {
  const item = button(label, { role: "menuitem", tabindex: -1 }, action);
  if (key) item.append(element("kbd", { "aria-hidden": "true" }, key));
  return item;
}

/** Items of a menu of which one is chosen. */
export class Choice {
  readonly root: HTMLElement;
  private items = new Map<string, HTMLElement>();

  constructor(title: string, options: Record<string, string>, choose: (value: string) => void) {
    for (const [value, label] of Object.entries(options)) {
      const item = menuItem(label, () => choose(value));
      item.setAttribute("role", "menuitemradio");
      this.items.set(value, item);
    }
    this.root = menuGroup(title, ...this.items.values());
  }

  show(chosen: string): void {
    for (const [value, item] of this.items) item.ariaChecked = String(value === chosen);
  }
}

export function menuGroup(title: string, ...items: HTMLElement[]): HTMLElement {
  const heading = element("span", { "aria-hidden": "true" }, title);
  return element("div", { role: "group", "aria-label": title }, heading, ...items);
}

/** A button that opens a list of items, which the arrow keys walk. */
export function menu(face: HTMLElement, ...content: HTMLElement[]): HTMLElement {
  const list = element("div", { class: "adept-menu", role: "menu", hidden: "" }, ...content);
  const setOpen = (open: boolean) => {
    list.hidden = !open;
    opener.ariaExpanded = String(open);
    if (open) hang(list, opener);
  };
  const close = () => {
    opener.focus();
    setOpen(false);
  };
  const opener = button(face, { "aria-haspopup": "true", "aria-expanded": "false" }, () => {
    opener.focus(); // Safari does not, and the list closes when the focus leaves
    setOpen(list.hidden);
  });
  const root = element("div", { class: "adept-dropdown" }, opener, list);
  list.addEventListener("mousedown", (event) => event.preventDefault());
  list.addEventListener("click", close);
  root.addEventListener("focusout", (event) => {
    if (!root.contains(event.relatedTarget as Node | null)) setOpen(false);
  });
  root.addEventListener("keydown", (event) => {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") setOpen(true);
    if (list.hidden) return;
    event.stopPropagation();
    if (event.key === "Escape") close();
    const move = MOVES[event.key];
    if (!move) return;
    event.preventDefault();
    const items = [...list.querySelectorAll("button")].filter((item) => item.offsetParent);
    items[move(items.indexOf(event.target as HTMLButtonElement), items.length)]?.focus();
  });
  return root;
}
