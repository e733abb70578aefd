// Numbers, axes and lines. Nothing here touches the page.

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
  const text = unit.startsWith("bytes")
    ? scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"])
    : significant(value, 4);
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
 * The pieces of the line within a range, cut off at its ends.
 * @type {(line: Line, range: Pair) => Pair[][]}
 */
function within({ steps, pieces }, [from, to]) {
  const crossing = pieces.filter((piece) => piece[0][0] <= to && piece[piece.length - 1][0] >= from);
  return crossing.map((piece) => {
    const part = piece.slice(Math.max(0, lastUpTo(piece, xOf, from)), lastUpTo(piece, xOf, to) + 2);
    return part.map(([x, y], index) => {
      const [edge, inner] = [clamp(x, from, to), part[x < from ? index + 1 : index - 1]];
      if (edge === x || !inner) return [edge, y];
      if (steps) return [edge, x < from ? y : inner[1]];
      return [edge, y + ((inner[1] - y) * (edge - x)) / (inner[0] - x)];
    });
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
