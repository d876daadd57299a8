/** Whether an answer is right, and if not, why it is probably wrong. */
import type { Typed } from "./typed";

/** inf and NaN come as text. */
type Numeral = number | string;

/** What a step asks. One that has nothing to ask has only `html` and `focus`. */
export interface Question {
  html: string;
  focus: number;
  name?: string;
  answer?: Numeral;
  reading: string;
  /** How far off an answer may be that was worked out from rounded numbers. */
  slack: number;
  /** Anything smaller is only what rounding left of 0. */
  zero: number;
  /** What each usual mistake would give, and what to say after that number. */
  mistakes: [gives: Numeral, story: string][];
}

const CARRIED = 1.5e-3;
const ONE_DIGIT = 0.02; // 0.2 will do for 0.1966, but not for 0.24
const CLOSE = 0.06;
const MOST_FACTOR = 12; // any number is near some larger multiple

function isRounding({ value, digits, half }: Typed, exact: number, slack: number): boolean {
  if (!Number.isFinite(exact)) return Object.is(value, exact);
  const allowed = digits > 1 ? half : Math.min(half, ONE_DIGIT * Math.abs(exact));
  return Math.abs(value - exact) <= allowed + slack;
}

/** Undefined if it is right; else what follows the answer in a sentence. */
export function fault(typed: Typed, question: Question): string | undefined {
  const [answer, { value }] = [Number(question.answer), typed];
  const miss = Math.abs(value - answer);
  if (miss <= question.slack || (value === 0 && miss <= question.zero)) return undefined;
  const gives = (exact: number, rounded: Typed) =>
    !Object.is(exact, answer) && isRounding(rounded, exact, CARRIED * Math.abs(exact));
  const known = (rounded: Typed) => question.mistakes.find(([x]) => gives(Number(x), rounded));
  // 1 is a fair rounding of 0.99, unless it is just what leaving the slope out gives.
  const exactly = typed.digits < 2 ? known({ ...typed, half: 0 }) : undefined;
  if (!exactly && isRounding(typed, answer, question.slack)) return undefined;
  const story = (exactly ?? known(typed))?.[1];
  if (story) return story;
  if (gives(-answer, typed)) return "has the wrong sign.";
  if (Number.isFinite(answer) && miss <= CLOSE * Math.abs(answer))
    return "is close. Work with more digits.";
  const ratio = value / answer;
  const factor = Math.round(Math.max(ratio, 1 / ratio));
  const scaled = ratio > 1 ? answer * factor : answer / factor;
  const isTelling = !Number.isInteger(answer); // or it may be a multiple by chance
  if (ratio > 0 && factor <= MOST_FACTOR && isTelling && gives(scaled, { ...typed, half: 0 }))
    return `is off by a constant factor. Look for one in the op's derivative.`;
  return "is not it. Multiply the upstream gradient by the local slope, and add what came before.";
}
