// Redrawing a chart for the range in view, and reading its values at the cursor.

const MOST_BANDS = 60;
const MOST_ROWS = 8;

/**
 * Returns a function that puts back an element's drawing as the page had it.
 * @type {(element: HTMLElement, selector: string) => () => void}
 */
function restorer(element, selector) {
  const original = all(element, selector);
  return () => {
    remove(element, selector);
    element.prepend(...original.map((part) => part.cloneNode(true)));
  };
}

/** @type {(figure: HTMLElement, data: ChartData, group: Group) => Plot} */
function chart(figure, data, group) {
  const [element, caption] = [all(figure, ".plot")[0], all(figure, "figcaption")[0]];
  const keys = all(element, "path").map((path) => ({ colour: path.classList[0], label: path.textContent }));
  const hints = all(element, "circle").map((circle) => circle.textContent);
  const restore = restorer(element, ":scope > svg, .band");
  const qualified = new Map(data.qualified);
  const slopes = all(caption, ".slope")[0] ?? caption.appendChild(make("span", "slope"));
  const [firstSlopes, isFittedAtFirst] = [slopes.textContent, data.y.range[0] > 0 || Boolean(slopes.textContent)];
  let [y, isFitted] = [data.y, isFittedAtFirst];
  const reset = button("Reset zoom", () => group.zoom());
  const fit = button("Fit axis", () => {
    isFitted = !isFitted;
    draw();
  });
  caption.append(
    make("span", "tools", ...(group.run ? [] : [reset]), ...(y.logarithmic || y.unit === "percent" ? [] : [fit])),
  );

  /** A thinned line has the right outline, but not the right value at each moment. */
  const isTooClose = () => group.view.range[1] - group.view.range[0] < 20 * data.grain;

  function describeSlopes() {
    const per = data.counts ? `a ${data.counts}` : group.run && "an hour";
    if (!isFitted || !per) return "";
    const [from, to] = group.view.range;
    if (data.qualified.some(([x, word]) => word === "above" && x >= from && x <= to)) return "no slope of lower bounds";
    const each = data.lines.map((line, index) => {
      const value = keys[index].colour === "faint" ? undefined : slope(line, [from, to]);
      const amount = show(y.unit, (value ?? 0) * (data.counts ? 1 : 3600));
      return value === undefined ? "" : `${keys[index].label} slope ${value > 0 ? "+" : ""}${amount} ${per}`;
    });
    return each.filter(Boolean).join("; ");
  }

  /** @param {Element} svg */
  function drawBands(svg) {
    if (group.run) remove(svg, "rect:not(.blind)");
    group.moveBands(svg);
    remove(element, ".band");
    const phases = group.phasesInView();
    const each = Math.ceil(phases.length / MOST_BANDS);
    for (let index = 0; index < phases.length; index += each) {
      const some = phases.slice(index, index + each);
      const at = stretch(group.view, some[0][1], some[some.length - 1][2]);
      svg.prepend(rectangle(some.some((phase) => phase[4]) ? "wrong" : (index / each) % 2 ? "odd" : "even", at));
      if (each > 1 || at[1] < 6) continue;
      const label = element.appendChild(make("span", at[1] < 18 ? "band narrow" : "band", some[0][0]));
      Object.assign(label.style, { left: `${at[0]}%`, width: `${at[1]}%` });
    }
  }

  function draw() {
    const [x, isAsWritten] = [group.view, !group.isZoomed && isFitted === isFittedAtFirst];
    restore();
    y = data.y;
    slopes.textContent = isAsWritten ? firstSlopes : describeSlopes();
    element.classList.toggle("too-close", isTooClose());
    if (isTooClose()) slopes.textContent = `Only the extremes of each ${duration(data.grain)} were kept: zoom out.`;
    reset.disabled = !group.isZoomed;
    fit.ariaPressed = String(isFitted);
    if (isAsWritten) return;
    const [svg, inner] = all(element, "svg");
    const lines = data.lines.map((line) => within(line, x.range));
    const isInView = (/** @type {Pair} */ dot) => dot[0] >= x.range[0] && dot[0] <= x.range[1];
    if (!y.logarithmic && y.unit !== "percent") {
      const values = [...lines.flat(2), ...data.dots.filter(isInView)].map((point) => point[1]);
      const [fitted, step] = axisFor(y.unit, values, !isFitted);
      y = fitted;
      remove(svg, "text.y, line[y1]");
      for (const [at, label] of ticks(y, step)) {
        inner.before(shape("line", { class: "grid", x2: "100%", y1: `${100 - at}%`, y2: `${100 - at}%` }));
        inner.before(shape("text", { class: "y", x: -6, y: `${100 - at}%`, dy: 4 }, label));
      }
    }
    if (group.isZoomed) {
      remove(svg, "text.x, line[x1]");
      inner.before(...xAxis(x, !element.matches(".banded")));
      drawBands(svg);
    }
    all(inner, "path").forEach((path, index) => {
      const command = (/** @type {Pair} */ point, /** @type {number} */ number) => {
        const [left, top] = [place(x, point[0]).toFixed(3), (100 - place(y, point[1])).toFixed(2)];
        return number === 0 ? `M${left} ${top}h0` : data.lines[index].steps ? `H${left}V${top}` : `L${left} ${top}`;
      };
      path.setAttribute("d", lines[index].flatMap((piece) => piece.map(command)).join(""));
    });
    all(svg, "circle").forEach((circle, index) => {
      if (!isInView(data.dots[index])) circle.remove();
      circle.setAttribute("cx", `${place(x, data.dots[index][0])}%`);
      circle.setAttribute("cy", `${100 - place(y, data.dots[index][1])}%`);
    });
  }

  /** @type {Plot["read"]} */
  function read(x, height) {
    if (isTooClose()) return [make("div", "dim", `${group.name(x)}: not kept`)];
    const reach = group.run ? (group.view.range[1] - group.view.range[0]) / 100 : 0;
    const dots = data.dots.flatMap((dot, index) => (Math.abs(dot[0] - x) <= reach ? [{ dot, index }] : []));
    const found = data.lines.flatMap((line, index) => {
      const point = pointAt(line, x, reach);
      const hasDot = dots.some(({ dot }) => dot[0] === point?.[0] && dot[1] === point[1]);
      return point && !hasDot ? [{ point, ...keys[index] }] : [];
    });
    // Of many lines it names those nearest the pointer, or else the coloured ones.
    const rank = (/** @type {(typeof found)[0]} */ { point, colour }) =>
      height === undefined ? Number(colour === "faint") : Math.abs(place(y, point[1]) - height);
    const named = found.toSorted((a, b) => rank(a) - rank(b)).slice(0, MOST_ROWS);
    const rows = found
      .filter((line) => named.includes(line))
      .map(({ point, colour, label }) => {
        const value = `${qualified.get(point[0]) ?? (data.grain ? "about" : "")} ${show(y.unit, point[1])}`.trim();
        return make("div", "", make("i", colour, "●"), make("span", "", `${label} `), make("b", "", value));
      });
    rows.unshift(...dots.slice(0, MOST_ROWS).map(({ index }) => make("div", "hint", hints[index])));
    const more = found.length + dots.length - rows.length;
    if (more || !rows.length) rows.push(make("div", "dim", more ? `and ${more} more` : "no data"));
    return [make("div", "dim", `${data.counts} ${group.name(x)}`.trim()), ...rows];
  }

  reset.disabled = true;
  fit.ariaPressed = String(isFitted);
  const stops = () => [...data.lines.flatMap((line) => line.pieces.flat()), ...data.dots].map(xOf);
  return { element, draw, read, stops };
}
