/** The entry point of `adept.viz.watch`. Python draws; this only inserts its markup. */
import type { Render } from "@anywidget/types";
import { button, element, setMarkup } from "./dom";

interface Traits {
  heading: string;
  body: string;
  action: string;
}

const PATIENCE = 1500;
const BUSY = "Waiting for the kernel, which is busy.";
const GONE = "The kernel behind this view is gone. Run its cell again.";

const render: Render<Traits> = ({ model, el }) => {
  const heading = element("div", { class: "adept-watch-heading" });
  const status = element("span", { role: "status" });
  const body = element("div");
  let timer: number | undefined;
  const say = (text: string) => {
    clearTimeout(timer);
    status.textContent = text;
  };
  const open = button("", { class: "adept-primary" }, () => {
    say("Opening…");
    timer = setTimeout(() => say(BUSY), PATIENCE);
    model.send({});
  });
  const update = () => {
    setMarkup(heading, model.get("heading"));
    setMarkup(body, model.get("body"));
    open.textContent = model.get("action");
    open.hidden = !model.get("action");
  };
  update();
  for (const trait of ["heading", "body", "action"]) model.on(`change:${trait}`, update);
  model.on("msg:custom", (reply: { problem: string }) => say(reply.problem));
  for (const event of ["comm_live_update", "comm:close"]) {
    model.on(event, () => {
      say(GONE);
      open.remove();
    });
  }
  const toolbar = element("div", { class: "adept-toolbar" }, heading, status, open);
  el.append(element("div", { class: "adept-watch adept-themed" }, toolbar, body));
  return () => clearTimeout(timer);
};

export default { render };
