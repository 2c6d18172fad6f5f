// Line charts. A scale has a `warp` from values to an even axis, and `ticks`.

function linearScale(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return { warp: (value) => value, ticks: Array.from({ length }, (_, i) => (first + i) * step) };
}

function decades(low, high, count) {
  const top = Math.floor(Math.log10(high));
  const span = top - Math.ceil(Math.log10(low));
  const stride = Math.max(1, Math.ceil(span / count));
  return Array.from({ length: Math.floor(span / stride) + 1 }, (_, i) => 10 ** (top - i * stride));
}

const logScale = (low, high, count) => ({ warp: Math.log10, ticks: decades(low, high, count) });

/** Even within ±`knee` and logarithmic beyond, so that a large start hides nothing after it. */
const stretchedScale = (knee) => (low, high) => {
  const sizes = decades(knee, Math.max(-low, high), 3);
  const ticks = [0, ...sizes, ...sizes.map((size) => -size)];
  return {
    warp: (value) => Math.asinh(value / knee),
    ticks: ticks.filter((tick) => tick >= low && tick <= high),
  };
};

function tickText(value) {
  const size = Math.abs(value);
  const plain = size === 0 || (size >= 1e-3 && size < 1e6);
  const rounded = Number(value.toPrecision(7));
  return (plain ? String(rounded) : rounded.toExponential()).replaceAll("-", "−");
}

/** One line for each joint's row of `rows`, spread evenly from `start` to `end`. */
function jointLines(rows, start, end, kind = "line") {
  return rows.map((y, joint) => ({
    x: y.map((_, i) => start + ((end - start) * i) / Math.max(y.length - 1, 1)),
    y, kind, colour: colour(joint),
  }));
}

/** Draw `lines` of {x, y, kind, colour} into `node`. Returns a function that moves a cursor. */
function drawChart(node, width, height, lines, { scale = linearScale, unit = " s", whole } = {}) {
  const [left, right, top, bottom] = [48, width - 16, 8, height - 22];
  const values = lines.flatMap((line) => line.y).filter((value) => value !== null);
  let [low, high] = values.length ? extent(values) : [0, 0];
  if (high - low <= 1e-6 * Math.abs(high)) {
    const margin = Math.abs(high) / 2 || 1;
    [low, high] = [low - margin, high + margin];
  }
  const [start, last] = values.length ? extent(lines.flatMap((line) => line.x)) : [0, 0];
  const end = last > start ? last : start + 1;
  const { warp, ticks } = scale(low, high, height / 36);
  const toX = (x) => left + ((right - left) * (x - start)) / (end - start);
  const toY = (y) => bottom - ((bottom - top) * (warp(y) - warp(low))) / (warp(high) - warp(low));
  const marks = linearScale(start, end, Math.max(width / 70, 3)).ticks;
  const cursor = svg("line", { class: "cursor", y1: top, y2: bottom, x1: -9, x2: -9 });
  node.replaceChildren(
    ...ticks.flatMap((tick) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: toY(tick), y2: toY(tick) }),
      svg("text", { x: left - 6, y: toY(tick) + 4, "text-anchor": "end" }, tickText(tick)),
    ]),
    ...marks.filter((mark) => !whole || Number.isInteger(mark)).map((mark) =>
      svg("text", { x: toX(mark), y: height - 5, "text-anchor": "middle" }, tickText(mark) + unit)),
    ...lines.map((line) => svg("path", {
      class: line.kind,
      style: `stroke: ${line.colour}`,
      d: pathThrough(line.y.map((y, i) => (y === null ? null : [toX(line.x[i]), toY(y)]))),
    })),
    cursor,
  );
  return (x) => build(cursor, { x1: toX(x), x2: toX(x) }, []);
}
