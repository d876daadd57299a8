/** What both widgets need to know of the notebook around them. */
import { element } from "./dom";

/** Hides the picture that stands in for a widget, for as long as this is on the page. */
export function stillHider(name: string): HTMLStyleElement {
  const rule = `.${name}, .jp-OutputArea-child:has(.${name}) { display: none !important }`;
  return element("style", {}, rule);
}

/** Whether the widget was made from a saved state. Only ipywidgets' own class says so. */
export function isDisconnected(el: HTMLElement): boolean {
  return el.closest(".jupyter-widgets-disconnected") !== null;
}

export const NO_KERNEL = "No kernel is behind this view. Run the cells above, then its own";
