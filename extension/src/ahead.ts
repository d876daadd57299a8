import type { Answers } from "./answers";
import type { Navigator } from "./navigator";
import type { Canvas, Host } from "./protocol";
import type { Search } from "./search";

const MOST_STEPS_INDEXED = 5000; // a longer pass is indexed only when the user searches
const STEPS_AHEAD = 160;
const MOST_NEIGHBOURS = 16;
const REST = 60; // milliseconds between requests, which keeps them out of the user's way

type Errand = [name: string, run: () => Promise<unknown>];

/** Fetches what is likely to be wanted next, a piece at a time, while the kernel is free. */
export class Ahead {
  private done = new Set<string>();
  private timer: number | undefined;
  private isWaiting = false;
  private isStopped = false;

  constructor(
    private host: Host,
    private answers: Answers,
    private search: Search,
    private navigator: Navigator,
    private position: () => { step: number; steps: number },
  ) {}

  /** Another folding or direction has come. */
  startOver(explained: Canvas): void {
    this.done = new Set([this.explain(explained)[0]]);
    this.look();
  }

  /** The user has moved on. */
  look(): void {
    if (!this.host.hasKernel || this.isStopped) return;
    this.timer ??= setTimeout(() => void this.fetchOne(), REST);
  }

  dispose(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  private async fetchOne(): Promise<void> {
    this.timer = undefined;
    // Not behind what the user waits for: it would start again what they interrupt.
    if (this.isWaiting || this.navigator.awaited) return;
    for (const [name, run] of this.errands()) {
      if (this.done.has(name)) continue;
      this.done.add(name);
      this.isWaiting = true;
      await run().catch(() => {}); // it is asked for again, aloud, if the user wants it
      this.isWaiting = false;
      return this.look();
    }
  }

  /** Most needed first. */
  private *errands(): Generator<Errand> {
    const [{ canvas, canvases }, { step, steps }] = [this.navigator, this.position()];
    if (!canvas.trail.every((group) => canvases.has(group)))
      yield [`around ${canvas.group}`, () => canvases.fetch({ group: canvas.group }, "ahead")];
    yield this.explain(canvas);
    yield* this.alongSteps(step, Math.min(step + STEPS_AHEAD / 8, steps));
    const inner = canvas.cards.flatMap(({ group }) => group ?? []).slice(-MOST_NEIGHBOURS);
    for (const group of inner.reverse().filter((each) => !canvases.has(each)))
      yield [`group ${group}`, () => canvases.fetch({ group }, "ahead")];
    if (steps <= MOST_STEPS_INDEXED) yield ["index", () => this.search.prepare()];
    // A view that nobody steps through costs the kernel little.
    if (step) yield* this.alongSteps(step, Math.min(step + STEPS_AHEAD, steps));
  }

  private *alongSteps(first: number, last: number): Generator<Errand> {
    const { canvases } = this.navigator;
    for (let step = first; step <= last; step++) {
      const { canvas, isExact } = canvases.find({ step }, canvases.root);
      yield isExact
        ? this.explain(canvas)
        : [`step ${step}`, () => canvases.fetch({ step }, "ahead")];
      if (!isExact) return;
    }
  }

  private explain({ group }: Canvas): Errand {
    const ask = async () => {
      const reply = await this.host.request({ kind: "explain", group }, true);
      this.answers.add(reply.answers!);
    };
    return [`explain ${group}`, ask];
  }
}
