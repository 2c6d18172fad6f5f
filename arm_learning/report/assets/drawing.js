// What every picture shares. Text always goes in as text nodes, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);
const colour = (index) => `var(--series${index % 8})`;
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
  build(document.createElementNS(find("svg").namespaceURI, name), attributes, children);

/** The `d` of a path through [x, y] points. A null point lifts the pen. */
function pathThrough(points) {
  return points.map((point, i) => point
    ? `${points[i - 1] ? "L" : "M"}${point[0].toFixed(1)} ${point[1].toFixed(1)}` : "").join("");
}

/** Call `draw(width, height)` now and whenever `node` changes size. Returns a redraw function. */
function keepDrawn(node, draw) {
  const redraw = () => {
    const { width, height } = node.getBoundingClientRect();
    if (width > 0) draw(width, height);
  };
  new ResizeObserver(redraw).observe(node);
  return redraw;
}
