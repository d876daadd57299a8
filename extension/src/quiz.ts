import type { Answers } from "./answers";
import { button, element, hasFocus, setMarkup } from "./dom";
import { fault, type Question } from "./judging";
import type { StepAnswer } from "./protocol";
import { read } from "./typed";

type Outcome = "first try" | "right" | "shown";

/**
 * Predict, then check. While it asks about a step, the viewer stands at the step before, so that
 * no part of it has the answer. The viewer gets no further than the steps that are done.
 */
export class Quiz {
  readonly prompt = element("div");
  readonly checker = button("Check", { class: "adept-primary", title: "Check (Enter)" }, () =>
    this.check(),
  );
  readonly teller = button("Show me", {}, () => this.finish("shown"));
  readonly score = element("span", { class: "adept-score" });
  readonly reply = element("div", { role: "status" });
  readonly root: HTMLElement;
  isOn = false;
  isAsking = false;
  /** How many steps have been answered or shown. */
  private done = 0;
  private steps = 0;
  private outcomes = new Map<number, Outcome>();
  private misses = 0;
  /** Whether the box should have the keyboard, also after it has moved to another card. */
  private isTyping = false;
  private shelf = element("div", { class: "adept-answer-shelf" });
  private box = element("input", {
    class: "adept-answer",
    type: "text",
    autocomplete: "off",
    spellcheck: "false",
    maxlength: 80,
    placeholder: "?",
  });

  constructor(
    private answers: Answers,
    private goTo: (step: number) => void,
  ) {
    this.root = element("div", { class: "adept-question" }, this.prompt, this.shelf);
    this.box.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.isComposing) this.check();
    });
    this.box.addEventListener("input", () => this.box.removeAttribute("aria-invalid"));
    // On a card, these would drag the graph and select the card.
    for (const kind of ["pointerdown", "click"])
      this.box.addEventListener(kind, (event) => event.stopPropagation());
  }

  get question(): Question | undefined {
    if (!this.isAsking) return undefined;
    return this.answers.get<StepAnswer>(`backward:${this.done + 1}`)?.quiz;
  }

  load(isOn: boolean, steps: number, step: number): void {
    const wasShowing = this.isOn && !this.isAsking && step === this.done;
    [this.isOn, this.steps] = [isOn, steps];
    this.skipTo(step);
    this.isAsking &&= !wasShowing;
  }

  /** Python has set the step, which it may. */
  skipTo(step: number): void {
    if (this.isOn && step > this.done) this.advance(step);
    this.isAsking = this.isOn && step === this.done && step < this.steps;
  }

  /** The step to stand at for one that the user wants. Beyond those that are done, it asks. */
  admit(step: number): number {
    if (!this.isOn) return step;
    const [wasAsking, isBeyond] = [this.isAsking, step > this.done];
    this.isAsking = isBeyond && this.done < this.steps;
    if (wasAsking && !isBeyond) this.reply.replaceChildren();
    this.isTyping = this.isAsking;
    return Math.min(step, this.done);
  }

  /** Call it before the graph is drawn anew, which may take the box out of the page. */
  noteFocus(): void {
    this.isTyping ||= hasFocus(this.box);
  }

  /** `place` is where a card has room for the box. */
  show(step: number, place: Element | null): void {
    const { question } = this;
    const isOpen = question?.answer !== undefined;
    this.root.hidden = this.teller.hidden = !this.isAsking;
    this.checker.hidden = !isOpen;
    this.showScore(step);
    if (this.isAsking)
      setMarkup(this.prompt, question?.html ?? this.answers.html(`backward:${this.done + 1}`));
    if (!isOpen) return this.box.remove();
    this.box.ariaLabel = `What is ${question.name!} after this step?`;
    const home = place ?? this.shelf;
    if (this.box.parentNode !== home) home.append(this.box);
    if (this.isTyping) this.box.focus({ preventScroll: true });
    this.isTyping = false;
  }

  /** Links to steps that are not done lead nowhere. */
  limitLinks(root: Element): void {
    for (const link of this.isOn ? root.querySelectorAll<HTMLElement>("[data-goto]") : [])
      link.toggleAttribute("disabled", Number(link.dataset.goto) > this.done);
  }

  /** A number that is typed elsewhere in the viewer goes into the box. */
  catchKey(event: KeyboardEvent): void {
    const isTaken = event.ctrlKey || event.metaKey || (event.target as Element).closest("input");
    if (isTaken || !this.box.isConnected || !/^[-−\d.(]$/.test(event.key)) return;
    event.stopPropagation();
    this.focus();
  }

  private focus(): void {
    this.box.focus({ preventScroll: true });
  }

  private showScore(step: number): void {
    const outcomes = [...this.outcomes.values()];
    const right = outcomes.filter((each) => each !== "shown").length;
    const first = outcomes.filter((each) => each === "first try").length;
    this.score.hidden = !this.isOn || !outcomes.length;
    if (this.done < this.steps || step < this.steps) {
      this.score.textContent = `· ${right} right so far`;
      return;
    }
    const tries = first < right ? `, ${first} at the first try` : "";
    const again = button("Start again", {}, () => this.restart());
    this.score.replaceChildren(`· ${right} of ${outcomes.length} right${tries}`, again);
  }

  private check(): void {
    const { question } = this;
    if (question?.answer === undefined) return;
    const text = this.box.value.trim();
    const typed = read(text);
    const story = typed && fault(typed, question);
    if (typed && story === undefined) {
      const step = this.done + 1;
      const why = { type: "button", class: "adept-link", "data-goto": step };
      const link = step < this.steps ? element("button", why, "See why") : "";
      this.finish(this.misses ? "right" : "first try");
      return this.say(
        true,
        "Right:",
        `step ${step} gives ${question.name!} = ${question.reading}.`,
        link,
      );
    }
    if (typed) this.misses++;
    if (story) this.say(false, text, story);
    else this.say(false, "Type a number,", "such as −0.25, 3/4 or 1.5e-3.");
    this.box.ariaInvalid = "true";
    this.focus();
    this.box.select();
  }

  private say(isRight: boolean, lead: string, text: string, link: Node | string = ""): void {
    const attributes = { class: "adept-verdict", "data-right": String(isRight) };
    const parts = [element("b", {}, lead), ` ${text} `, link];
    this.reply.replaceChildren(element("p", attributes, ...parts));
  }

  /** A right answer leads to the next question, and "Show me" to the step's explanation. */
  private finish(outcome: Outcome): void {
    const step = this.done + 1;
    if (this.question?.answer !== undefined) this.outcomes.set(step, outcome);
    this.advance(step);
    this.goTo(outcome === "shown" ? step : step + 1);
  }

  private restart(): void {
    this.outcomes.clear();
    this.advance(0);
    this.goTo(1);
  }

  private advance(done: number): void {
    [this.done, this.misses, this.box.value] = [done, 0, ""];
    this.box.removeAttribute("aria-invalid");
    this.reply.replaceChildren();
  }
}
