/** The entry point in an exported HTML file, which has no kernel behind it. */
import type { Host, Scene } from "./protocol";
import { Viewer } from "./viewer";

interface Data {
  scenes: Scene[];
  step: number;
  colour: string;
}

const data = JSON.parse(document.getElementById("adept-data")!.textContent) as Data;

const host: Host = {
  hasKernel: false,
  report() {},
  request(request) {
    const scene = request.kind === "mode" && data.scenes.find((each) => each.mode === request.mode);
    if (!scene) {
      const reason =
        "That is not in this file, which is folded as it was exported. Open the graph in a notebook for more.";
      return Promise.reject(new Error(reason));
    }
    viewer.load(scene, { step: 0 });
    return Promise.resolve({});
  },
};

const viewer = new Viewer(host);
viewer.load(data.scenes[0]!, { step: data.step, colour: data.colour });
document.body.append(viewer.root);
viewer.root.focus();
