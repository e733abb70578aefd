// The cursor and the zoom, and the mouse and the keys that move them.

/** Times are stored in microseconds. */
const SLACK = 2e-6;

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
    /** @type {Pair} */
    const narrowed = [from, from + width];
    this.view = width > 0 && width < high - low ? { ...this.whole, range: narrowed } : this.whole;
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
