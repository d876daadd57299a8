/** The entry point in a notebook. */
import type { Render } from "@anywidget/types";
import { KernelHost, type Traits } from "./kernel";
import { stillHider } from "./notebook";
import type { Scene } from "./protocol";
import { Viewer } from "./viewer";

const render: Render<Traits> = ({ model, el }) => {
  const host = new KernelHost(model, el);
  const viewer = new Viewer(host);
  host.onStatus = (text) => (text ? viewer.message.hold(text) : viewer.message.release());
  const load = (isNew: boolean) => {
    const text = new TextDecoder().decode(model.get("_scene"));
    const scene = JSON.parse(text) as Scene & { serial: number };
    host.takeScene(scene.serial);
    // Python's choice of group stands, even if the page has just followed a step elsewhere.
    const inside = isNew ? scene.group : model.get("_inside");
    viewer.load(scene, { step: model.get("step"), selected: model.get("_selected"), inside });
    model.set("_inside", inside);
  };
  load(false);
  model.on("change:_scene", () => load(true));
  model.on("change:step", () => viewer.follow({ step: model.get("step") }));
  model.on("change:_selected", () => viewer.follow({ selected: model.get("_selected") }));
  model.on("change:_inside", () => viewer.follow({ inside: model.get("_inside") }));
  el.append(viewer.root, stillHider(model.get("_still")));
  return () => viewer.dispose();
};

export default { render };
