import { element } from "./dom";

/** The height that the stage has in a widget of the greatest height. */
const STAGE_HEIGHT = 372;

interface Parts {
  toolbar: HTMLElement;
  banners: HTMLElement;
  /** What stands to the left of the drawing. */
  side: HTMLElement[];
  /** What stands above the drawing. */
  heading: HTMLElement[];
  stage: HTMLElement;
  scrubber: HTMLElement;
  panels: HTMLElement;
  footer: HTMLElement[];
}

/** Puts the viewer's parts in their places. Returns what to call when it is thrown away. */
export function arrange(root: HTMLElement, parts: Parts): () => void {
  const box = (name: string, ...children: HTMLElement[]) =>
    element("div", { class: `adept-${name}` }, ...children);
  const drawing = box("drawing", box("heading", ...parts.heading), parts.stage);
  const rows = box(
    "rows",
    parts.toolbar,
    parts.banners,
    box("middle", box("side", ...parts.side), drawing),
    parts.scrubber,
    parts.panels,
    box("footer", ...parts.footer),
  );
  root.append(rows);
  // A stage that the user drags taller makes the widget taller, rather than the panels shorter.
  const observer = new ResizeObserver(() => {
    const extra = Math.max(parts.stage.offsetHeight - STAGE_HEIGHT, 0);
    requestAnimationFrame(() => rows.style.setProperty("--adept-extra", `${extra}px`));
  });
  observer.observe(parts.stage);
  return () => observer.disconnect();
}
