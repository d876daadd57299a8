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
  const load = () => {
    const state = {
      step: model.get("step"),
      selected: model.get("_selected"),
      inside: model.get("_inside"),
    };
    const text = new TextDecoder().decode(model.get("_scene"));
    const scene = JSON.parse(text) as Scene & { serial: number };
    host.takeScene(scene.serial);
    viewer.load(scene, state);
  };
  load();
  model.on("change:_scene", load);
  model.on("change:step", () => viewer.follow({ step: model.get("step") }));
  model.on("change:_selected", () => viewer.follow({ selected: model.get("_selected") }));
  model.on("change:_inside", () => viewer.follow({ inside: model.get("_inside") }));
  el.append(viewer.root, stillHider(model.get("_still")));
  return () => viewer.dispose();
};

export default { render };
