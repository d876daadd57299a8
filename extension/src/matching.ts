/** Which of the things in a pass a text means. */
import type { Target } from "./protocol";

const WORD_CHARACTER = /[\p{L}\p{N}]/u;

/** Names are shown with signs that a keyboard lacks. */
function plain(text: string): string {
  const typed = text.normalize("NFKC").toLowerCase().replaceAll("×", "x").replace(/[−–]/g, "-");
  return typed.replace(/\s+/g, " ").trim();
}

/** 0 for the whole name, 1 for its last words, 2 for any, 3 for a word's start, 4 for any part. */
function closeness(name: string, wanted: string): number {
  if (name === wanted) return 0;
  let best = Infinity;
  for (let at = name.indexOf(wanted); at >= 0; at = name.indexOf(wanted, at + 1)) {
    const end = at + wanted.length;
    const starts = !WORD_CHARACTER.test(name.charAt(at - 1));
    const ends = !WORD_CHARACTER.test(name.charAt(end));
    best = Math.min(best, !starts ? 4 : !ends ? 3 : end < name.length ? 2 : 1);
  }
  return best;
}

/** Which of a target's places comes next after `step`, going round at the end. */
export function nextPlace({ steps }: Target, step: number): number {
  return Math.max(
    steps.findIndex((each) => each > step),
    0,
  );
}

export class Index {
  private entries: { target: Target; names: string[]; text: string }[];
  private labels: Set<string>;

  constructor(targets: Target[]) {
    this.labels = new Set(targets.map(({ label }) => label));
    this.entries = targets.map((target) => {
      const names = [target.label, ...target.aliases].map(plain);
      return { target, names, text: `${names.join(" ")} ${plain(target.detail)}` };
    });
  }

  has(label: string): boolean {
    return this.labels.has(label);
  }

  ofKind(kind: Target["kind"]): Target[] {
    return this.entries.map(({ target }) => target).filter((target) => target.kind === kind);
  }

  /** The closest first; of equals, the one that the pass comes to soonest after `step`. */
  find(text: string, step: number): Target[] {
    const wanted = plain(text);
    // A number goes with the word before it, if anything has the two together.
    const isKnown = (phrase: string) => this.entries.some((each) => each.text.includes(phrase));
    const words = wanted.split(/ (?!\d)/).flatMap((x) => (isKnown(x) ? x : x.split(" ")));
    const typed = text.trim();
    const found = [];
    for (const { target, names, text } of this.entries) {
      if (!words.every((word) => text.includes(word))) continue;
      const inName = Math.min(...names.map((name) => closeness(name, wanted)));
      const inText = 5 + Math.max(...words.map((word) => Math.max(closeness(text, word), 2)));
      // A line of source mentions many names, but is not what they name.
      const near = Math.min(inName, inText) + (target.kind === "line" && inName ? 4 : 0);
      const rank = target.label === typed ? -1 : near; // "attention" before the class Attention
      const next = target.steps[nextPlace(target, step)] ?? -1;
      found.push({ target, rank, later: next > step ? 0 : next >= 0 ? 1 : 2, next });
    }
    found.sort((a, b) => a.rank - b.rank || a.later - b.later || a.next - b.next);
    return found.map(({ target }) => target);
  }
}
