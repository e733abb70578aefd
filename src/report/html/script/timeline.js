// A run's timeline: its controls, its bars, and the figures of the phases in view.

const MOST_PHASES_IN_VIEW = 12;

/**
 * The controls above a timeline, and a function that brings them up to date.
 * @type {(run: RunData, group: Group) => [HTMLElement, () => void]}
 */
function controlsOf(run, group) {
  /** @type {Span[]} */
  const spans = [...run.phases, ...run.rounds];
  const [input, suggestions, status] = [make("input", ""), make("datalist", ""), make("output", "")];
  suggestions.id = `spans-${all(document, "datalist").length}`;
  input.setAttribute("list", suggestions.id);
  input.placeholder = input.ariaLabel = "Go to a phase or a round";
  const matching = () => spans.filter((span) => span[0].includes(input.value.trim()));
  for (const event of ["focus", "input"]) {
    input.addEventListener(event, () => {
      suggestions.replaceChildren(
        ...matching()
          .slice(0, 50)
          .map((span) => new Option(span[0])),
      );
    });
  }
  input.addEventListener("change", () => {
    const span = spans.find((span) => span[0] === input.value.trim()) ?? matching()[0];
    if (!span) status.textContent = `Nothing is called “${input.value}”.`;
    else if (input.value) group.pick(span);
  });
  /** The round after a round, and otherwise the next phase. */
  const neighbour = (/** @type {number} */ sign) => {
    const { picked } = group;
    const isRound = picked && run.rounds.includes(picked);
    const list = /** @type {Span[]} */ (isRound ? run.rounds : run.phases);
    if (picked && list.includes(picked)) return list[list.indexOf(picked) + sign];
    return group.phasesInView().at(sign > 0 ? 0 : -1);
  };
  const around = () =>
    group.isZoomed
      ? group.roundAround(group.picked ? [group.picked[1], group.picked[2]] : group.view.range)
      : undefined;
  const previous = button("‹ Previous", () => group.pick(neighbour(-1)));
  const next = button("Next ›", () => group.pick(neighbour(1)));
  const round = button("Whole round", () => group.pick(around()));
  const reset = button("Reset zoom", () => group.zoom());
  const update = () => {
    previous.disabled = !neighbour(-1);
    next.disabled = !neighbour(1);
    round.disabled = !around();
    reset.disabled = !group.isZoomed && !group.picked;
    input.value = "";
    const [from, to] = group.view.range.map((x) => group.name(x));
    const name = group.picked ? `${group.picked[0]}: ` : "";
    status.textContent = reset.disabled
      ? "Drag to zoom. Keys in a chart: ← → + − Enter r Esc"
      : `${name}${from} to ${to}`;
  };
  update();
  return [
    make("div", "toolbar", input, suggestions, previous, next, ...(run.rounds.length ? [round] : []), reset, status),
    update,
  ];
}

/** @type {(element: HTMLElement, run: RunData, group: Group) => Plot} */
function timeline(element, run, group) {
  const [controls, updateControls] = controlsOf(run, group);
  const inView = make("div", "in-view");
  element.before(controls);
  element.after(inView);
  const drawings = all(element, "svg").map((svg) => ({ svg, original: svg.cloneNode(true) }));

  /** @param {Phase} phase */
  function facts([name, from, to, , wrong, , facts]) {
    const rows = /** @type {Pair[]} */ (JSON.parse(facts)).map(([label, value]) =>
      make(
        "tr",
        run.texts[label].startsWith("✗") ? "bad" : "",
        make("th", "", run.texts[label]),
        make("td", "", run.texts[value]),
      ),
    );
    const title = make("h3", wrong ? "bad" : "", `${name} `, make("span", "dim", duration(to - from)));
    return make("div", "", title, make("table", "", ...rows));
  }

  function draw() {
    const [x, phases] = [group.view, group.phasesInView()];
    updateControls();
    const isFew = phases.length <= MOST_PHASES_IN_VIEW;
    const advice = make("p", "note", `${phases.length} phases are in view. Zoom in further to see their figures.`);
    inView.replaceChildren(...(group.isZoomed || group.picked ? (isFew ? phases.map(facts) : [advice]) : []));
    for (const { svg, original } of drawings) svg.replaceChildren(...original.cloneNode(true).childNodes);
    if (!group.isZoomed) return;
    const rows = all(element, "svg.row");
    for (const row of rows) row.replaceChildren();
    group.moveBands(element);
    drawings[0].svg.replaceChildren(...xAxis(x, true));
    // Of what would stand on the same pixel, only the first is drawn.
    const taken = new Set();
    const isFree = (/** @type {unknown[]} */ ...key) => taken.size < taken.add(key.join()).size;
    for (const [, from, to, row, wrong, milestones] of phases) {
      const [left, width] = stretch(x, from, to);
      if (width > 0.1 || isFree(row, wrong, Math.floor(left * 10))) {
        rows[row].append(rectangle(wrong ? "bar wrong" : "bar", [left, Math.max(width, wrong ? 0.3 : 0.1)]));
      }
      for (const [, time, approximate] of milestones) {
        const at = place(x, time);
        if (at < -0.01 || at > 100.01 || !isFree(row, "dot", approximate, Math.floor(at * 10))) continue;
        rows[row].append(
          shape("circle", {
            class: approximate ? "inexact" : "",
            cx: `${at}%`,
            cy: "50%",
            r: phases.length > 40 ? 1 : 3.5,
          }),
        );
      }
    }
  }

  /** @type {Plot["read"]} */
  function read(x) {
    const phase = group.phaseAt(x);
    if (!phase) return [make("div", "dim", `${group.name(x)}, between phases`)];
    const near = phase[5].filter(([, at]) => Math.abs(place(group.view, at) - place(group.view, x)) < 1);
    const rows = near
      .slice(0, MOST_ROWS)
      .map(([name, at, approximate]) =>
        make(
          "div",
          "hint",
          `● ${run.texts[name]}, ${approximate ? "about " : ""}${duration(at - phase[1])} into the phase`,
        ),
      );
    return [make("div", "", make("span", "dim", `${group.name(x)} `), make("b", "", phase[0])), ...rows];
  }

  const stops = () => run.phases.flatMap((phase) => [phase[1], ...phase[5].map((milestone) => milestone[1])]);
  return { element, draw, read, stops };
}
