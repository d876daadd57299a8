/** Questions about the cards on show. */
import type { Canvas, Card, Place, Span } from "./protocol";

export function holds(span: Span | null, step: number): boolean {
  return span !== null && span[0] <= step && step <= span[1];
}

/** The card that runs a step. */
export function cardAt({ cards }: Canvas, step: number): Card | undefined {
  return cards.find(({ span, steps }) => (steps ? steps.includes(step) : holds(span, step)));
}

export function cardOf({ cards }: Canvas, value: number): Card | undefined {
  return (
    cards.find((card) => card.value === value) ?? cards.find((card) => card.values.includes(value))
  );
}

/** The index of the card that shows a place, or hides it; -1 if there is none. */
export function cardFor(canvas: Canvas, place: Place): number {
  const { cards } = canvas;
  if ("step" in place) return cards.indexOf(cardAt(canvas, place.step)!);
  if ("value" in place) return cards.indexOf(cardOf(canvas, place.value)!);
  if ("group" in place) return -1;
  return cards.findLastIndex(({ group, parent }) => group === place.card || parent === place.card);
}

/** The next step at which the card or the open group around `step` is done. */
export function stepOut(canvas: Canvas, step: number): number | undefined {
  const [current, next] = [cardAt(canvas, step), cardAt(canvas, step + 1)];
  const spans = [
    current?.span,
    current && canvas.frames[current.parent],
    next && canvas.frames[next.parent],
  ];
  return spans.find((span) => span && span[1] > step)?.[1];
}

/** The card after the selected one, in the order of backward, or the one before. */
export function neighbour({ cards }: Canvas, selected: number, direction: 1 | -1): Card {
  const distinct = cards.filter(
    (card, at) => cards.findIndex((c) => c.value === card.value) === at,
  );
  const order = distinct.toSorted((a, b) => b.value - a.value);
  const now = order.findIndex((card) => card.value === selected);
  return order[now < 0 ? 0 : (now + direction + order.length) % order.length]!;
}
