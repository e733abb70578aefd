// Adds a cursor and zoom to a report. The page is complete without it.
// The files of this folder are joined into one script, with this one last.
//
// Each chart carries its values as JSON (see chart.rs), and so does a run's timeline (explorer.rs).
// Charts with the same x axis form a group, which has one cursor and one zoom.

/**
 * @typedef {[number, number]} Pair
 * @typedef {{range: Pair, logarithmic: boolean, unit: string}} Scale
 * @typedef {{steps: boolean, pieces: Pair[][]}} Line
 * @typedef {{x: Scale, y: Scale, counts: string, grain: number, lines: Line[], dots: Pair[],
 *   qualified: [number, string][]}} ChartData
 * @typedef {[name: string, from: number, to: number, row: number, wrong: number,
 *   milestones: [name: number, at: number, approximate: number][], facts: string]} Phase
 * @typedef {[name: string, from: number, to: number, ...rest: unknown[]]} Span A phase or a round.
 * @typedef {{x: Scale, texts: string[], phases: Phase[], rounds: Span[]}} RunData
 * @typedef {object} Plot
 * @property {HTMLElement} element
 * @property {() => void} draw
 * @property {() => number[]} stops The x of each value, for the arrow keys.
 * @property {(x: number, height?: number) => Node[]} read The rows of the readout at `x`.
 */

/** @type {(parent: Element) => unknown} */
const dataOf = (parent) => JSON.parse(all(parent, ":scope > script")[0].textContent);

/** @type {Group[]} */
const groups = [];
for (const element of all(document, ".timeline")) {
  const card = /** @type {HTMLElement} */ (element.parentElement);
  const run = /** @type {RunData} */ (dataOf(card));
  const group = new Group(card, run.x, run);
  group.add(timeline(element, run, group));
  groups.push(group);
  for (const link of all(card.closest(".run") ?? document, "a[data-span]")) {
    link.setAttribute("href", "#");
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const [from, to] = (link.dataset.span ?? "").split(" ").map(Number);
      const isSame = (/** @type {Span} */ span) => Math.abs(span[1] - from) < SLACK && Math.abs(span[2] - to) < SLACK;
      group.pick(run.phases.find(isSame) ?? run.rounds.find(isSame) ?? [link.textContent, from, to]);
      card.scrollIntoView();
      element.focus({ preventScroll: true });
    });
  }
}
for (const figure of all(document, "figure:has(> script)")) {
  const data = /** @type {ChartData} */ (dataOf(figure));
  // A range that overflows has no numbers in JSON.
  if (![...data.x.range, ...data.y.range].every(Number.isFinite)) continue;
  const home = figure.closest(".time, .run, main");
  const isShared = (/** @type {Group} */ group) =>
    group.home === home && JSON.stringify(group.whole) === JSON.stringify(data.x);
  if (!groups.some(isShared)) groups.push(new Group(home, data.x));
  const group = /** @type {Group} */ (groups.find(isShared));
  group.add(chart(figure, data, group));
}
