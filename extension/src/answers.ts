import { noteMarkup } from "./dom";
import type { Host, Html } from "./protocol";

// While the user scrubs, only the latest question matters, so few are ever on their way.
const MOST_ASKED = 3;

/** The answers that Python has given. A missing one is asked for, and `onArrival` follows. */
export class Answers {
  private known = new Map<string, unknown>();
  private failures = new Map<string, string>();
  private asked = new Set<string>();

  constructor(
    private host: Host,
    private onArrival: () => void,
    private kind: "ask" | "sidebar" = "ask",
  ) {}

  add(answers: Record<string, unknown>): void {
    for (const [question, answer] of Object.entries(answers))
      if (!this.known.has(question)) this.known.set(question, answer);
  }

  /** The numbers have changed. A reply that is on its way is about the old ones, and is dropped. */
  forget(): void {
    [this.known, this.failures] = [new Map<string, unknown>(), new Map<string, string>()];
  }

  get<Answer>(question: string): Answer | undefined {
    const answer = this.known.get(question);
    if (answer === undefined) this.ask(question);
    return answer as Answer | undefined;
  }

  /** Whether the answer is here, or can be asked for. Offer nothing for which it is not. */
  offers(question: string): boolean {
    return this.host.hasKernel || this.known.has(question);
  }

  /** An answer's markup, or why it is not here. */
  html(question: string): string {
    return (
      this.get<Html>(question)?.html ??
      noteMarkup(this.failures.get(question) ?? "Asking the kernel…")
    );
  }

  private ask(question: string): void {
    if (this.asked.has(question) || this.failures.has(question)) return;
    if (this.asked.size >= MOST_ASKED) return;
    this.asked.add(question);
    const known = this.known;
    void this.host
      .request({ kind: this.kind, question })
      .then((reply) => known === this.known && this.add(reply.answers ?? {}))
      .catch((error: Error) => this.failures.set(question, error.message))
      .finally(() => {
        this.asked.delete(question);
        this.onArrival();
      });
  }
}
