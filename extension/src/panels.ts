import { Answers } from "./answers";
import { cardAt } from "./cards";
import { element, setMarkup } from "./dom";
import { Inspector } from "./inspector";
import type { Canvas, Card, Host, Scene, State, StepAnswer } from "./protocol";
import { Quiz } from "./quiz";
import { Source } from "./source";

/** What is under the graph: the step's explanation, one tensor, and the memory in use. */
export class Panels {
  readonly root = element("div", { class: "adept-panels" });
  readonly memory = element("div", { class: "adept-memory" });
  readonly answers: Answers;
  readonly inspector: Inspector;
  readonly source: Source;
  readonly quiz: Quiz;
  private context = element("div", { class: "adept-context" });
  private text = element("div");
  private explanation = element(
    "section",
    { class: "adept-explanation", "aria-label": "This step" },
    this.context,
    this.text,
  );
  /** A question that a link in the explanation asked. */
  private followUp: string | undefined;
  /** Whether a folded card is explained as a whole, rather than by the op that ran last. */
  private whole = false;

  constructor(
    host: Host,
    onAnswer: () => void,
    private speak: (text: string) => void,
    goTo: (step: number) => void,
  ) {
    this.answers = new Answers(host, onAnswer);
    this.inspector = new Inspector(this.answers);
    this.source = new Source(this.answers);
    this.quiz = new Quiz(this.answers, goTo);
    this.explanation.prepend(this.quiz.root, this.quiz.reply);
    this.root.append(this.explanation, this.inspector.root);
  }

  load(scene: Scene): void {
    this.answers.add(scene.answers);
  }

  /** Another explanation comes next. */
  turn(whole: boolean): void {
    [this.whole, this.followUp] = [whole, undefined];
  }

  ask(question: string): void {
    this.followUp = question;
  }

  show(scene: Scene, canvas: Canvas, { step, selected }: State): void {
    this.context.hidden = this.text.hidden = this.quiz.isAsking;
    if (this.quiz.isAsking)
      return this.inspector.show(
        selected >= 0 ? selected : (this.quiz.question?.focus ?? -1),
        step + 0.5,
      );
    const card = cardAt(canvas, step);
    const across = card?.span?.[1] === step ? card.across : null;
    const whole = this.whole && across !== null;
    const question = whole ? across : `${scene.mode}:${step}`;
    const answer = this.answers.get<StepAnswer>(question);
    setMarkup(this.context, card ? this.place(card, step, whole, across !== null) : "");
    if (setMarkup(this.text, this.answers.html(question)) && answer) {
      setMarkup(this.memory, answer.memory);
      this.speak(`Step ${step} of ${scene.steps}. ${answer.spoken}`);
    }
    this.source.show(this.text, scene.mode, step);
    const reply = this.text.querySelector(".adept-reply");
    if (this.followUp && reply) setMarkup(reply, this.answers.html(this.followUp));
    const shown = selected >= 0 ? selected : (answer?.focus ?? card?.value ?? -1);
    this.inspector.show(shown, scene.mode === "backward" ? step : -1);
  }

  /** Says which folded card hides this step's op. */
  private place({ name, group, span }: Card, step: number, whole: boolean, done: boolean): string {
    if (!group || !span || span[0] === span[1]) return "";
    const link = (text: string, data: Record<string, string | number>) =>
      element("button", { type: "button", class: "adept-link", ...data }, text);
    const [now, all] = [step, span[1]].map((at) => (at - span[0] + 1).toLocaleString("en"));
    return element(
      "p",
      {},
      element(
        "span",
        {},
        whole ? `All ${all} ops` : `Op ${now} of ${all}`,
        " in ",
        element("b", {}, name),
      ),
      done ? link(whole ? "Last op" : "All ops", { "data-whole": String(!whole) }) : "",
      link("Open", { "data-enter": group }),
    ).outerHTML;
  }
}
