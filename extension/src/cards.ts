/** Questions about the cards on show. */
import type { Card, Scene } from "./protocol";

/** The card that runs a step. */
export function cardAt({ cards }: Scene, step: number): Card | undefined {
  return cards.find(({ span, steps }) =>
    steps ? steps.includes(step) : span && span[0] <= step && step <= span[1],
  );
}

export function cardOf({ cards }: Scene, value: number): Card | undefined {
  return (
    cards.find((card) => card.value === value) ?? cards.find((card) => card.values.includes(value))
  );
}

/** The next step at which a card on show is done. */
export function stepOver(scene: Scene, step: number): number {
  const card = cardAt(scene, step + 1);
  return card?.span && !card.steps ? card.span[1] : step + 1;
}

/** The next step at which the card or the open group around `step` is done. */
export function stepOut(scene: Scene, step: number): number {
  const [current, next] = [cardAt(scene, step), cardAt(scene, step + 1)];
  const spans = [
    current?.span,
    current && scene.frames[current.parent],
    next && scene.frames[next.parent],
  ];
  return spans.find((span) => span && span[1] > step)?.[1] ?? scene.steps;
}

/** The card after the selected one, in the order of backward, or the one before. */
export function neighbour({ cards }: Scene, selected: number, direction: 1 | -1): Card {
  const distinct = cards.filter(
    (card, at) => cards.findIndex((c) => c.value === card.value) === at,
  );
  const order = distinct.toSorted((a, b) => b.value - a.value);
  const now = order.findIndex((card) => card.value === selected);
  return order[now < 0 ? 0 : (now + direction + order.length) % order.length]!;
}
