// What every figure shares: its caption, legend and readout, and its downloads as SVG and CSV.
// Text always goes in as text nodes, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);
const extent = (values) => values.reduce(
  ([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (name, attributes = {}, ...children) =>
  build(document.createElement(name), attributes, children);

const svg = (name, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

/** The `d` of a path through [x, y] points. A null point lifts the pen. */
function pathThrough(points) {
  return points.map((point, i) => point
    ? `${points[i - 1] ? "L" : "M"}${point[0].toFixed(1)} ${point[1].toFixed(1)}` : "").join("");
}

function download(name, type, text) {
  const address = URL.createObjectURL(new Blob([text], { type }));
  html("a", { href: address, download: name.replace(/[^\p{L}\p{N}.]+/gu, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60000);
}

/** A spreadsheet would run text that starts like a formula, unless an apostrophe comes first. */
function csv(rows) {
  const cell = (value) => (typeof value === "string"
    ? `"${value.replace(/^(?=[=+\-@\t\r])/, "'").replaceAll('"', '""')}"` : value ?? "");
  return rows.map((row) => row.map(cell).join(",") + "\n").join("");
}

const STYLES = ["fill", "stroke", "stroke-width", "stroke-dasharray", "stroke-linecap",
  "stroke-linejoin", "opacity", "font-size", "font-weight"];

/** A copy of an SVG that needs no style sheet. */
function styled(node) {
  const copy = node.cloneNode(true);
  const originals = node.querySelectorAll("*");
  copy.querySelectorAll("*").forEach((element, i) => {
    const style = getComputedStyle(originals[i]);
    for (const name of STYLES) element.setAttribute(name, style.getPropertyValue(name));
    if (element.matches(".cursor")) element.remove();
    ["class", "style"].forEach((name) => element.removeAttribute(name));
  });
  return [...copy.childNodes];
}

/** The picture with its title above it and its legend below. */
function standalone(title, picture, legend) {
  const { width, height } = picture.viewBox.baseVal;
  const { color, backgroundColor } = getComputedStyle(picture.closest("section"));
  const keys = [...legend.children].map((key, row) =>
    svg("g", { transform: `translate(8 ${height + 30 + 16 * row})` },
      ...styled(key.firstChild), svg("text", { x: 28, y: 9, fill: color }, key.textContent)));
  const longest = Math.max(title.length, ...[...legend.children].map((key) => key.textContent.length + 4));
  const size = { width: Math.max(width, 16 + 7 * longest), height: height + 36 + 16 * keys.length };
  return new XMLSerializer().serializeToString(svg("svg",
    { ...size, viewBox: `0 0 ${size.width} ${size.height}`, "font-family": "sans-serif", "font-size": 12 },
    svg("rect", { ...size, fill: backgroundColor }),
    svg("text", { x: 8, y: 16, fill: color }, title),
    svg("g", { transform: "translate(0 24)" }, ...styled(picture)),
    ...keys));
}

/**
 * Fill a <figure>. Returns `show(title, draw)`, where `draw(picture, width, height)` draws and returns
 * {keys: [[mark, name]], rows: () => table, and, for a readout, read: (share, x, y) => text, steps}.
 */
function makeFigure(node) {
  const [caption, legend, readout] = [html("span"), html("div", { class: "legend" }), html("output")];
  const picture = svg("svg", { class: "picture", role: "img", tabindex: 0 });
  let [draw, drawn, share] = [null, {}, 0];
  const save = (kind, type, text) => Object.assign(html("button", { type: "button" }, kind), {
    onclick: () => download(`${caption.textContent}.${kind.toLowerCase()}`, type, text()) });
  node.replaceChildren(
    html("figcaption", {}, caption,
      save("SVG", "image/svg+xml", () => standalone(caption.textContent, picture, legend)),
      save("CSV", "text/csv", () => csv(drawn.rows()))),
    picture, legend, readout);

  function redraw() {
    const { width, height } = picture.getBoundingClientRect();
    if (!draw || !width) return;
    picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
    drawn = draw(picture, width, height);
    legend.replaceChildren(...drawn.keys.map(([mark, name]) =>
      html("span", {}, svg("svg", { viewBox: "0 0 22 10" }, mark), name)));
  }
  picture.onpointermove = ({ offsetX, offsetY }) => {
    if (drawn.read) readout.value = drawn.read(null, offsetX, offsetY);
  };
  picture.onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, End: 1e9, Home: -1e9 }[event.key];
    if (!step || !drawn.read) return;
    event.preventDefault();
    share = Math.max(0, Math.min(1, share + step / Math.max(drawn.steps, 1)));
    readout.value = drawn.read(share);
  };
  new ResizeObserver(redraw).observe(picture);
  return (title, drawing) => {
    [caption.textContent, readout.value, draw] = [title, "", drawing];
    picture.setAttribute("aria-label", title);
    redraw();
  };
}
