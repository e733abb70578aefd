// Adds a cursor and zoom to a report. The page is complete without it.
//
// Each chart carries its values as JSON (see chart.rs), and so does a run's timeline (explorer.rs).
// Charts with the same x axis form a group, which has one cursor and one zoom.

/**
 * @typedef {[number, number]} Pair
 * @typedef {{range: Pair, logarithmic: boolean, unit: string}} Scale
 * @typedef {{steps: boolean, pieces: Pair[][]}} Line
 * @typedef {{x: Scale, y: Scale, counts: string, lines: Line[], dots: Pair[], qualified: [number, string][]}} ChartData
 * @typedef {[name: string, from: number, to: number, row: number, wrong: number,
 *   milestones: [name: number, at: number, approximate: number][], facts: Pair[]]} Phase
 * @typedef {[name: string, from: number, to: number, ...rest: unknown[]]} Span A phase or a round.
 * @typedef {{x: Scale, texts: string[], phases: Phase[], rounds: Span[]}} RunData
 * @typedef {object} Plot
 * @property {HTMLElement} element
 * @property {() => void} draw
 * @property {() => number[]} stops The x of each value, for the arrow keys.
 * @property {(x: number, height?: number) => Node[]} read The rows of the readout at `x`.
 */

const MOST_BANDS = 60;
const MOST_ROWS = 8;
const MOST_PHASES_IN_VIEW = 12;
/** Times are stored in microseconds. */
const SLACK = 2e-6;
const TIME_STEPS = [10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
/** @type {Record<string, string>} */
const SUFFIXES = { percent: "%", cores: " cores", per_second: "/s", bytes_per_second: "/s" };

// Numbers, written as text/unit.rs writes them.

/** @type {(value: number, digits: number) => string} */
function significant(value, digits) {
  const decimals = value ? digits - 1 - Math.floor(Math.log10(Math.abs(value))) : 0;
  return String(Number(value.toFixed(Math.min(Math.max(decimals, 0), 20))));
}

/**
 * To about three digits, or to as many as tell apart two times that differ by `grain`.
 * @type {(time: number, grain?: number) => string}
 */
function duration(time, grain = Infinity) {
  if (time <= 0) return time ? `-${duration(-time, grain)}` : "0s";
  const digits = Math.max(3, Math.floor(Math.log10(time)) - Math.floor(Math.log10(grain)) + 1);
  if (time < 0.0009995) return `${significant(time * 1e6, digits)}µs`;
  if (time < 0.9995) return `${significant(time * 1e3, digits)}ms`;
  if (Number(significant(time, digits)) < 60) return `${significant(time, digits)}s`;
  const decimals = Math.max(0, -Math.floor(Math.log10(grain)));
  const whole = Number(time.toFixed(decimals));
  const seconds = `${whole % 60 < 10 ? "0" : ""}${(whole % 60).toFixed(decimals)}s`;
  const minutes = Math.floor(whole / 60);
  if (minutes < 60) return `${minutes}m${seconds}`;
  return `${Math.floor(minutes / 60)}h${String(minutes % 60).padStart(2, "0")}m${seconds}`;
}

/** @type {(value: number, base: number, suffixes: string[]) => string} */
function scaled(value, base, suffixes) {
  const power = [4, 3, 2, 1].find((power) => Math.abs(value) >= base ** power) ?? 0;
  return significant(value / base ** power, 4) + suffixes[power];
}

/** @type {(unit: string, value: number, grain?: number) => string} */
function show(unit, value, grain) {
  if (unit === "seconds") return duration(value, grain);
  const text = unit.startsWith("bytes") ? scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]) : significant(value, 4);
  return text + (SUFFIXES[unit] ?? "");
}

// Axes, laid out as axis.rs lays them out.

/**
 * How far along `value` lies, in percent.
 * @type {(scale: Scale, value: number) => number}
 */
function place({ range, logarithmic }, value) {
  if (logarithmic) return (100 * Math.log(value / range[0])) / Math.log(range[1] / range[0]);
  return (100 * (value - range[0])) / (range[1] - range[0]);
}

/** @type {(scale: Scale, percent: number) => number} */
function valueAt({ range: [low, high], logarithmic }, percent) {
  return logarithmic ? low * (high / low) ** (percent / 100) : low + ((high - low) * percent) / 100;
}

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** @type {(unit: string, least: number) => number} */
function roundStep(unit, least) {
  if (unit.startsWith("bytes")) return 2 ** Math.ceil(Math.log2(least));
  const long = unit === "seconds" && least > 5 && TIME_STEPS.find((step) => step >= least);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = long || power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  return unit === "count" ? Math.max(step, 1) : step;
}

/**
 * The place and the text of each label.
 * @type {(scale: Scale, step?: number) => [number, string][]}
 */
function ticks(scale, step = roundStep(scale.unit, (scale.range[1] - scale.range[0]) / 5)) {
  const { range, unit } = scale;
  if (scale.logarithmic) return [0, 25, 50, 75, 100].map((at) => [at, show(unit, valueAt(scale, at))]);
  const values = Array.from({ length: 7 }, (_, index) => (Math.ceil(range[0] / step - 1e-6) + index) * step);
  const label = (/** @type {number} */ value) =>
    ["number", "count"].includes(unit) && Math.abs(value) >= 1e4 && step >= Math.abs(value) / 1e3
      ? scaled(value, 1000, ["", "k", "M", "G", "T"])
      : show(unit, value, step).replace(/ cores|(?<=h)00m00s|(?<=m)00s/, "");
  return values.filter((value) => value <= range[1] + step * 1e-6).map((value) => [place(scale, value), label(value)]);
}

/**
 * A linear axis with round ends that takes in `values`, and the step between its labels.
 * @type {(unit: string, values: number[], withZero: boolean) => [Scale, number]}
 */
function axisFor(unit, values, withZero) {
  const first = withZero ? 0 : (values[0] ?? 0);
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), first));
  const margin = Math.max(0, Math.max(-low, high) * (unit === "seconds" ? 0.08 : 0.01) - (high - low)) / 2;
  const [from, to] = [low - margin, high || low ? high + margin : 1];
  const step = roundStep(unit, (to - from) / 4);
  return [{ range: [Math.floor(from / step) * step, Math.ceil(to / step) * step], logarithmic: false, unit }, step];
}

// Lines.

/**
 * The index of the last item that starts at or before `x`, or -1.
 * @type {<T>(items: T[], start: (item: T) => number, x: number) => number}
 */
function lastUpTo(items, start, x) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (start(items[middle]) <= x) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** @type {(point: Pair) => number} */
const xOf = (point) => point[0];

/**
 * The value that holds at `x`, or else the nearest sample. A gap has none beyond `reach` of its ends.
 * @type {(line: Line, x: number, reach: number) => Pair | undefined}
 */
function pointAt({ steps, pieces }, x, reach) {
  const piece = pieces[lastUpTo(pieces, (piece) => piece[0][0], steps ? x : x + reach)];
  if (!piece || x > piece[piece.length - 1][0] + (steps ? 0 : reach)) return undefined;
  const index = lastUpTo(piece, xOf, x);
  const [before, after] = [piece[index], piece[index + 1]];
  return !before || (!steps && after && after[0] - x < x - before[0]) ? after : before;
}

/**
 * The points that it takes to draw the line within a range.
 * @type {(line: Line, range: Pair) => Pair[][]}
 */
function within({ steps, pieces }, [from, to]) {
  const crossing = pieces.filter((piece) => piece[0][0] <= to && piece[piece.length - 1][0] >= from);
  return crossing.map((piece) => {
    const part = piece.slice(Math.max(0, lastUpTo(piece, xOf, from)), lastUpTo(piece, xOf, to) + 2);
    if (!steps) return part;
    // The value that follows the range must not stretch the y axis.
    return part.map(([x, y], index) => (x > to && index ? [to, part[index - 1][1]] : [Math.max(x, from), y]));
  });
}

/**
 * The Theil-Sen slope within a range, as stats/trend.rs has it, of up to 300 evenly spaced points.
 * @type {(line: Line, range: Pair) => number | undefined}
 */
function slope(line, [from, to]) {
  const even = Array.from({ length: 300 }, (_, index) => from + ((to - from) * index) / 300);
  const all = line.steps
    ? even.map((x) => [x, pointAt(line, x, 0)?.[1] ?? NaN]).filter(([, y]) => !Number.isNaN(y))
    : line.pieces.flat().filter(([x]) => x >= from && x <= to);
  const points = all.filter((_, index) => index % Math.ceil(all.length / 300) === 0);
  const slopes = points.flatMap((a, index) => points.slice(index + 1).map((b) => (b[1] - a[1]) / (b[0] - a[0])));
  const sorted = Float64Array.from(slopes.filter(Number.isFinite)).sort();
  return sorted.length ? (sorted[sorted.length >> 1] + sorted[(sorted.length - 1) >> 1]) / 2 : undefined;
}

// Elements. Text from the results only ever becomes a text node.

/** @type {<K extends keyof HTMLElementTagNameMap>(tag: K, className: string, ...children: (Node | string)[]) => HTMLElementTagNameMap[K]} */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @type {(tag: string, attributes: Record<string, string | number>, text?: string) => Element} */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/** @type {(label: string, action: () => void) => HTMLButtonElement} */
function button(label, action) {
  const element = make("button", "", label);
  element.addEventListener("click", action);
  return element;
}

/** @type {(parent: ParentNode, selector: string) => HTMLElement[]} */
const all = (parent, selector) => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(selector)]);

/** @type {(parent: ParentNode, selector: string) => void} */
function remove(parent, selector) {
  for (const element of all(parent, selector)) element.remove();
}

/** @type {(x: Scale, withGrid: boolean) => Element[]} */
function xAxis(x, withGrid) {
  return ticks(x).flatMap(([at, label]) => [
    ...(withGrid ? [shape("line", { class: "grid", x1: `${at}%`, x2: `${at}%`, y2: "100%" })] : []),
    shape("text", { class: "x", x: `${at}%`, y: "100%", dy: 15 }, label),
  ]);
}

/**
 * The part of a stretch that is in view, as its place and width in percent.
 * @type {(x: Scale, from: number, to: number) => Pair}
 */
function stretch(x, from, to) {
  const [left, right] = [from, to].map((value) => clamp(place(x, value), 0, 100));
  return [left, right - left];
}

/** @type {(className: string, at: Pair) => Element} */
const rectangle = (className, [left, width]) =>
  shape("rect", { class: className, x: `${left}%`, width: `${width}%`, height: "100%" });

/** The plots that share an x axis. */
class Group {
  /** @param {Element | null} home @param {Scale} whole @param {RunData} [run] */
  constructor(home, whole, run) {
    this.home = home;
    this.whole = whole;
    this.run = run;
    this.view = whole;
    /** @type {Plot[]} */
    this.plots = [];
    /** @type {number | undefined} */
    this.cursor = undefined;
    /** The phase or the round in view. @type {Span | undefined} */
    this.picked = undefined;
  }

  get isZoomed() {
    return this.view !== this.whole;
  }

  /** @param {Pair} [range] The whole axis if there is none. @param {Span} [picked] */
  zoom(range, picked) {
    const [low, high] = this.whole.range;
    const narrowest = this.whole.unit === "count" ? 2 : this.whole.logarithmic ? 0 : Math.max(1e-4, high * 1e-8);
    const [start, end] = range ?? [low, high];
    const width = Math.min(Math.max(end - start, narrowest), high - low);
    const from = clamp((start + end - width) / 2, low, high - width);
    this.view = width > 0 && width < high - low ? { ...this.whole, range: [from, from + width] } : this.whole;
    this.picked = picked;
    for (const plot of this.plots) plot.draw();
    this.point(this.cursor);
  }

  /** @param {Span | undefined} span */
  pick(span) {
    if (span) this.zoom([span[1], span[2]], span);
  }

  /** @param {number} x */
  phaseAt(x) {
    const phases = this.run?.phases ?? [];
    const phase = phases[lastUpTo(phases, (phase) => phase[1], x + SLACK)];
    return phase && x <= phase[2] + SLACK ? phase : undefined;
  }

  /** The innermost round that holds a stretch and more. @param {Pair} range */
  roundAround([from, to]) {
    const holds = (/** @type {Span} */ round) => round[1] <= from + SLACK && round[2] >= to - SLACK;
    return this.run?.rounds.findLast((round) => holds(round) && round !== this.picked);
  }

  phasesInView() {
    const [from, to] = this.picked ? [this.picked[1], this.picked[2]] : this.view.range;
    const isIn = (/** @type {Phase} */ [, start, end]) =>
      (start < to - SLACK && end > from + SLACK) || (start >= from - SLACK && end <= to + SLACK);
    return this.run?.phases.filter(isIn) ?? [];
  }

  /** Moves the bands of a fresh copy of a drawing, which are placed for the whole axis. @param {Element} svg */
  moveBands(svg) {
    for (const band of all(svg, "rect")) {
      const [left, width] = ["x", "width"].map((name) => Number.parseFloat(band.getAttribute(name) ?? ""));
      const at = stretch(this.view, valueAt(this.whole, left), valueAt(this.whole, left + width));
      band.replaceWith(rectangle(band.getAttribute("class") ?? "", at));
    }
  }

  /**
   * Puts the cursor at `x` in every plot, or takes it away.
   * @param {number | undefined} x @param {Plot} [source] @param {number} [height] The pointer's there, in percent.
   */
  point(x, source, height) {
    const at = x === undefined ? NaN : place(this.view, x);
    this.cursor = at >= -1e-6 && at <= 100 + 1e-6 ? x : undefined;
    for (const plot of this.plots) {
      const [line, readout] = all(plot.element, ":scope > .cursor, :scope > .readout");
      const shown = plot.element.closest("details:not([open])") ? undefined : this.cursor;
      line.hidden = readout.hidden = shown === undefined;
      if (shown === undefined) continue;
      line.style.left = `${at}%`;
      readout.style.left = at > 50 ? "" : `${at}%`;
      readout.style.right = at > 50 ? `${100 - at}%` : "";
      readout.ariaLive = plot.element === document.activeElement ? "polite" : "off";
      readout.replaceChildren(...plot.read(shown, plot === source ? height : undefined));
    }
  }

  /** @param {number} x */
  name(x) {
    return show(this.view.unit, x, (this.view.range[1] - this.view.range[0]) / 200);
  }

  /** @param {Plot} plot */
  add(plot) {
    const { element } = plot;
    const overlays = ["selection", "cursor", "readout"].map((name) => make("div", name));
    for (const overlay of overlays) overlay.hidden = true;
    element.append(...overlays);
    element.classList.add("explored");
    element.tabIndex = 0;
    element.addEventListener("keydown", (event) => this.press(event, plot));
    element.addEventListener("blur", () => element.matches(":hover") || this.point(undefined));
    element.addEventListener("dblclick", () => this.zoom());
    this.followPointer(plot, overlays[0]);
    this.plots.push(plot);
  }

  /** @param {Plot} plot @param {HTMLElement} selection */
  followPointer(plot, selection) {
    const { element } = plot;
    /** Where the drag began, in percent. @type {number | undefined} */
    let start;
    const move = (/** @type {PointerEvent} */ event) => {
      const box = element.getBoundingClientRect();
      const at = clamp((100 * (event.clientX - box.left)) / box.width, 0, 100);
      // Between two rounds or trials there is no value, so off the clock the cursor goes to the nearest.
      const distance = (/** @type {number} */ x) => Math.abs(place(this.view, x) - at);
      const stops = this.run ? [] : this.stopsInView(plot);
      const nearest = stops.reduce((best, x) => (distance(x) < distance(best) ? x : best), stops[0]);
      this.point(nearest ?? valueAt(this.view, at), plot, (100 * (box.bottom - event.clientY)) / box.height);
      selection.hidden = start === undefined || (Math.abs(at - start) * box.width) / 100 < 6;
      selection.style.left = `${Math.min(at, start ?? 0)}%`;
      selection.style.width = `${Math.abs(at - (start ?? 0))}%`;
      if (!selection.hidden) element.setPointerCapture(event.pointerId);
      return at;
    };
    const stop = () => {
      start = undefined;
      selection.hidden = true;
    };
    element.addEventListener("pointermove", move);
    element.addEventListener("pointerdown", (event) => {
      start = event.button === 0 ? move(event) : undefined;
    });
    element.addEventListener("pointerup", (event) => {
      const [from, to] = [start ?? 0, move(event)].sort((a, b) => a - b).map((at) => valueAt(this.view, at));
      const isOnBar = event.target instanceof Element && event.target.matches("rect.bar, .row circle");
      if (!selection.hidden) this.zoom([from, to]);
      else if (isOnBar && this.cursor !== undefined) this.pick(this.phaseAt(this.cursor));
      stop();
    });
    element.addEventListener("pointercancel", stop);
    element.addEventListener("pointerleave", (event) => {
      stop();
      if (event.pointerType !== "touch") this.point(undefined);
    });
  }

  /** @param {Plot} plot */
  stopsInView(plot) {
    const [from, to] = this.view.range;
    return plot.stops().filter((x) => x >= from && x <= to);
  }

  /** @param {KeyboardEvent} event @param {Plot} plot */
  press(event, plot) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target !== plot.element) return;
    const stops = this.stopsInView(plot).sort((a, b) => a - b);
    const x = this.cursor ?? valueAt(this.view, 50);
    const at = place(this.view, x);
    const step = (/** @type {number} */ sign) => {
      const isAhead = (/** @type {number} */ stop) => this.cursor === undefined || sign * (stop - x) > 0;
      const next = sign > 0 ? stops.find(isAhead) : stops.findLast(isAhead);
      this.point(event.shiftKey ? valueAt(this.view, clamp(at + 10 * sign, 0, 100)) : (next ?? x));
    };
    const scale = (/** @type {number} */ by) =>
      this.zoom([valueAt(this.view, at - at * by), valueAt(this.view, at + (100 - at) * by)]);
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowRight: () => step(1),
      ArrowLeft: () => step(-1),
      Home: () => this.point(stops[0]),
      End: () => this.point(stops.at(-1)),
      "+": () => scale(0.5),
      "=": () => scale(0.5),
      "-": () => scale(2),
      Enter: () => this.pick(this.phaseAt(x)),
      r: () => this.pick(this.roundAround([x, x])),
      Escape: () => this.zoom(),
    };
    if (!actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  }
}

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
  caption.append(make("span", "tools", ...(group.run ? [] : [reset]), ...(y.logarithmic || y.unit === "percent" ? [] : [fit])));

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
      inner.classList.add("clipped");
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
      if (!isInView(data.dots[index])) return void circle.remove();
      circle.setAttribute("cx", `${place(x, data.dots[index][0])}%`);
      circle.setAttribute("cy", `${100 - place(y, data.dots[index][1])}%`);
    });
  }

  /** @type {Plot["read"]} */
  function read(x, height) {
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
    const rows = found.filter((line) => named.includes(line)).map(({ point, colour, label }) => {
      const value = `${qualified.get(point[0]) ?? ""} ${show(y.unit, point[1])}`.trim();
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

/**
 * The controls above a timeline, and a function that brings them up to date.
 * @type {(run: RunData, group: Group) => [HTMLElement, () => void]}
 */
function toolbar(run, group) {
  /** @type {Span[]} */
  const spans = [...run.phases, ...run.rounds];
  const [input, suggestions, status] = [make("input", ""), make("datalist", ""), make("output", "")];
  suggestions.id = `spans-${all(document, "datalist").length}`;
  input.setAttribute("list", suggestions.id);
  input.placeholder = input.ariaLabel = "Go to a phase or a round";
  const matching = () => spans.filter((span) => span[0].includes(input.value.trim()));
  for (const event of ["focus", "input"]) {
    input.addEventListener(event, () => {
      suggestions.replaceChildren(...matching().slice(0, 50).map((span) => new Option(span[0])));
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
  const around = () => (group.isZoomed ? group.roundAround(group.picked ? [group.picked[1], group.picked[2]] : group.view.range) : undefined);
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
    status.textContent = reset.disabled ? "Drag to zoom. Keys in a chart: ← → + − Enter r Esc" : `${name}${from} to ${to}`;
  };
  update();
  return [make("div", "toolbar", input, suggestions, previous, next, ...(run.rounds.length ? [round] : []), reset, status), update];
}

/** @type {(element: HTMLElement, run: RunData, group: Group) => Plot} */
function timeline(element, run, group) {
  const [controls, updateControls] = toolbar(run, group);
  const inView = make("div", "in-view");
  element.before(controls);
  element.after(inView);
  const drawings = all(element, "svg").map((svg) => ({ svg, original: svg.cloneNode(true) }));

  /** @param {Phase} phase */
  function facts([name, from, to, , wrong, , facts]) {
    const rows = facts.map(([label, value]) =>
      make("tr", run.texts[label].startsWith("✗") ? "bad" : "", make("th", "", run.texts[label]), make("td", "", run.texts[value])),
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
        rows[row].append(shape("circle", { class: approximate ? "inexact" : "", cx: `${at}%`, cy: "50%", r: phases.length > 40 ? 1 : 3.5 }));
      }
    }
  }

  /** @type {Plot["read"]} */
  function read(x) {
    const phase = group.phaseAt(x);
    if (!phase) return [make("div", "dim", `${group.name(x)}, between phases`)];
    const near = phase[5].filter(([, at]) => Math.abs(place(group.view, at) - place(group.view, x)) < 1);
    const rows = near.slice(0, MOST_ROWS).map(([name, at, approximate]) =>
      make("div", "hint", `● ${run.texts[name]}, ${approximate ? "about " : ""}${duration(at - phase[1])} into the phase`),
    );
    return [make("div", "", make("span", "dim", `${group.name(x)} `), make("b", "", phase[0])), ...rows];
  }

  const stops = () => run.phases.flatMap((phase) => [phase[1], ...phase[5].map((milestone) => milestone[1])]);
  return { element, draw, read, stops };
}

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
  const isShared = (/** @type {Group} */ group) => group.home === home && JSON.stringify(group.whole) === JSON.stringify(data.x);
  if (!groups.some(isShared)) groups.push(new Group(home, data.x));
  const group = /** @type {Group} */ (groups.find(isShared));
  group.add(chart(figure, data, group));
}
