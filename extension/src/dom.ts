type Attributes = Record<string, string | number | undefined>;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) made.setAttribute(name, String(value));
  }
  made.append(...children);
  return made;
}

export function svgElement<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
): SVGElementTagNameMap[Tag] {
  return document.createElementNS("http://www.w3.org/2000/svg", tag);
}

export function button(
  content: Node | string,
  attributes: Attributes,
  onClick: () => void,
): HTMLButtonElement {
  const made = element("button", { type: "button", ...attributes }, content);
  made.addEventListener("click", onClick);
  return made;
}

const shown = new WeakMap<Element, string>();

/** Insert Python's markup, unless it is there already. Says whether anything changed. */
export function setMarkup(target: Element, markup: string): boolean {
  if (shown.get(target) === markup) return false;
  shown.set(target, markup);
  target.innerHTML = markup;
  return true;
}

export function noteMarkup(text: string): string {
  return element("p", { class: "adept-note adept-muted" }, text).outerHTML;
}

/** In a shadow tree, as in marimo, the document knows only the tree's host. */
export function hasFocus(target: Element): boolean {
  return target.contains((target.getRootNode() as Document | ShadowRoot).activeElement);
}

export function clamp(value: number, low: number, high: number): number {
  return Math.min(Math.max(value, low), high);
}

export function download(name: string, content: BlobPart): void {
  const url = URL.createObjectURL(new Blob([content]));
  // Hosts such as VS Code take over a download by listening for the click on the page.
  const link = document.body.appendChild(element("a", { href: url, download: name, hidden: "" }));
  link.click();
  link.remove();
  setTimeout(() => URL.revokeObjectURL(url), 10_000);
}

export function prefersStillness(): boolean {
  return matchMedia("(prefers-reduced-motion: reduce)").matches;
}
