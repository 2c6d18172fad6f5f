// Line charts, interval bars and the agents' graph. A scale has a `warp` to an even axis, and `ticks`.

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

const figureText = (value) => (value === null ? "none" : tickText(Number(value.toPrecision(4))));
const DASHES = ["none", "7 3", "2 3", "9 3 2 3", "4 4"];
const MOST_KEYS = 16;

/** A series' x for each y. Two values stand for evenly spaced ones. */
function places({ x, y }) {
  return x.length === y.length ? x : y.map((_, i) => x[0] + ((x[1] - x[0]) * i) / (y.length - 1));
}

function stroke({ kind, colour, dash }, d) {
  const dashes = dash === undefined ? "" : `stroke-dasharray: ${DASHES[dash % DASHES.length]}`;
  return svg("path", { class: kind, d, style: `color: var(--series${colour % 8}); ${dashes}` });
}

function widened([low, high]) {
  if (!(low <= high)) return [0, 1];
  const margin = high - low > 1e-6 * Math.abs(high) ? 0 : Math.abs(high) / 2 || 1;
  return [low - margin, high + margin];
}

const lineChart = ({ series, unit, across, range, log, knee, square }) => (node, width, height) => {
  const [left, right, top, bottom] = [52, width - 14, 20, height - 34];
  const lines = series.map((line) => ({ ...line, x: places(line) }));
  let [low, high] = range ?? widened(extent(lines.flatMap(({ y }) => y).filter((y) => y !== null)));
  let [start, end] = widened(extent(lines.flatMap(({ x }) => x).filter((x) => x !== null)));
  if (square) {
    const size = Math.max((end - start) / (right - left), (high - low) / (bottom - top)) / 2;
    const around = (a, b, room) => [(a + b) / 2 - size * room, (a + b) / 2 + size * room];
    [[start, end], [low, high]] = [around(start, end, right - left), around(low, high, bottom - top)];
  }
  const scale = log ? logScale : knee ? stretchedScale(knee) : linearScale;
  const { warp, ticks } = scale(low, high, Math.max(height / 45, 3));
  const toX = (x) => left + ((right - left) * (x - start)) / (end - start);
  const toY = (y) => bottom - ((bottom - top) * (warp(y) - warp(low))) / (warp(high) - warp(low));
  const marks = linearScale(start, end, Math.max(width / 80, 3)).ticks
    .filter((mark) => across !== "round" || Number.isInteger(mark));
  const cursor = svg("line", { class: "cursor", y1: top, y2: bottom, x1: -9, x2: -9 });
  const paths = lines.map((line) =>
    stroke(line, pathThrough(line.y.map((y, i) => (y === null ? null : [toX(line.x[i]), toY(y)])))));
  node.replaceChildren(
    ...ticks.flatMap((tick) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: toY(tick), y2: toY(tick) }),
      svg("text", { x: left - 6, y: toY(tick) + 4, "text-anchor": "end" }, tickText(tick)),
    ]),
    ...marks.map((x) => svg("text", { x: toX(x), y: bottom + 16, "text-anchor": "middle" }, tickText(x))),
    svg("text", { x: 2, y: 11 }, unit),
    svg("text", { x: right, y: height - 3, "text-anchor": "end" }, across),
    ...paths,
    cursor,
  );
  const move = (x) => build(cursor, { x1: toX(x), x2: toX(x) }, []);
  const readable = lines.filter(({ kind, y }) => kind !== "area" && y.length);
  const nearest = (values, gap) => values.reduce((best, value) => (gap(value) < gap(best) ? value : best));

  /** Every value there, or, where there are many, that of the line which is pointed at. */
  function read(share, pixelX, pixelY) {
    if (!readable.length) return "";
    const x = start + (end - start) * (share ?? Math.max(0, Math.min(1, (pixelX - left) / (right - left))));
    const pointed = share === null;
    const gap = ({ line, i }) => Math.hypot(toX(line.x[i]) - toX(x), pointed ? toY(line.y[i]) - pixelY : 0);
    let points = readable.map((line) => nearest(line.x.map((_, i) => ({ line, i })),
      square ? gap : ({ i }) => Math.abs(line.x[i] - x)));
    const chosen = pointed ? nearest(points, gap) : points.at(-1);
    paths.forEach((path, k) => path.classList.toggle("pointed", pointed && lines[k] === chosen.line));
    if (square || points.length > MOST_KEYS) points = [chosen];
    move(chosen.line.x[chosen.i]);
    return `${across} ${figureText(chosen.line.x[chosen.i])}: `
      + points.map(({ line, i }) => `${line.name} ${figureText(line.y[i])} ${unit}`).join("; ");
  }
  const named = [...new Map(lines.filter(({ kind, name }) => kind !== "wide" || !name.endsWith(", recorded"))
    .map((line) => [line.group ?? line.name, line]))];
  const keys = named.slice(0, MOST_KEYS).map(([name, line]) =>
    [stroke(line, line.kind === "area" ? "M1 1H21V9H1" : "M1 5H21"), name]);
  if (named.length > MOST_KEYS) keys.push([svg("g"), `and ${named.length - MOST_KEYS} more: point at one`]);
  return {
    keys, read, move, steps: Math.min(100, Math.max(...lines.map(({ y }) => y.length - 1))),
    rows: () => [["series", across, unit], ...lines.flatMap(({ name, x, y }) => y.map((v, i) => [name, x[i], v]))],
  };
};

const BAR_HEIGHT = 26;

/** For each name, [low, high, true] in per cent off the learned weight. Null is no bound. */
const intervals = ({ names, rows, span }) => (node, width, height) => {
  const toX = (x) => 8 + ((width - 16) * (Math.max(-1, Math.min(1, x / span)) + 1)) / 2;
  const text = (x, anchor) => svg("text", { x: toX(x), y: height - 3, "text-anchor": anchor },
    `${x > 0 ? "+" : ""}${tickText(Number(x.toPrecision(2)))}%`);
  node.replaceChildren(
    svg("line", { class: "grid", x1: toX(0), x2: toX(0), y1: 0, y2: height - 16 }),
    text(-span, "start"), text(0, "middle"), text(span, "end"),
    ...rows.flatMap(([low, high, truth], i) => {
      const [from, to, y] = [toX(low ?? -span), toX(high ?? span), BAR_HEIGHT * i + 18];
      return [
        svg("text", { x: 8, y: y - 7 }, names[i]),
        svg("rect", { class: "bar", x: from - 1, y: y - 3.5, width: to - from + 2, height: 7, rx: 3 }),
        ...(truth === null ? [] : [svg("path", { class: "truth", d: `M${toX(truth)} ${y - 6}l6 6l-6 6l-6 -6z` })]),
      ];
    }));
  return {
    keys: [], steps: rows.length - 1,
    read(share, _, y) {
      const i = Math.min(rows.length - 1, Math.round(share === null ? Math.max(0, y / BAR_HEIGHT - 0.5) : share * (rows.length - 1)));
      const [low, high] = rows[i].map((value) => (value === null ? "no bound" : `${figureText(value)}%`));
      return `${names[i]}: from ${low} to ${high}`;
    },
    rows: () => [["weight", "low (%)", "high (%)", "true (%)"], ...rows.map((row, i) => [names[i], ...row])],
  };
};

/** Places on the unit circle. The one agent that hears all others, if any, takes the centre. */
function layOut(count, edges) {
  const degrees = Array(count).fill(0);
  edges.flat().forEach((agent) => degrees[agent]++);
  const hubs = degrees.flatMap((degree, agent) => (degree === count - 1 ? [agent] : []));
  const hub = hubs.length === 1 && count !== 3 ? hubs[0] : count;
  return degrees.map((_, agent) => {
    const angle = (2 * Math.PI * (agent - (agent > hub))) / (count - (hub < count));
    return agent === hub ? [0, 0] : [Math.sin(angle), -Math.cos(angle)];
  });
}

/** Each node is [status, what that means]. */
const graph = ({ nodes, edges }) => (node, width, height) => {
  const radius = Math.min(width, height) / 2 - 22;
  const size = Math.max(2, Math.min(17, (2.6 * radius) / nodes.length));
  const at = layOut(nodes.length, edges).map(([x, y]) => [width / 2 + radius * x, height / 2 + radius * y]);
  node.replaceChildren(
    svg("path", {
      class: "edges",
      d: edges.map((edge) => pathThrough(edge.map((agent) => at[agent]))).join(""),
      "stroke-width": Math.min(2, 200 / edges.length + 0.02),
    }),
    ...nodes.flatMap(([status], agent) => [
      svg("circle", { class: `agent ${status}`, cx: at[agent][0], cy: at[agent][1], r: size }),
      svg("text", { class: "number", x: at[agent][0], y: at[agent][1] + 4, "text-anchor": "middle" }, size > 9 ? agent : ""),
    ]));
  return {
    keys: [...new Map(nodes)].map(([status, name]) => [svg("circle", { class: `agent ${status}`, cx: 11, cy: 5, r: 5 }), name]),
    steps: nodes.length - 1,
    read(share, x, y) {
      const gaps = at.map((place) => Math.hypot(place[0] - x, place[1] - y));
      const agent = share === null ? gaps.indexOf(Math.min(...gaps)) : Math.round(share * (nodes.length - 1));
      return `agent ${agent}: ${nodes[agent][1]}`;
    },
    rows: () => [["agent", "neighbour"], ...edges],
  };
};
