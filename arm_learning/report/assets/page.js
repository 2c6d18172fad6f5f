// Puts each figure in its place, and makes the views switch and the tables sort.

document.querySelectorAll("figure.pending").forEach((node, index) => {
  const figure = data.figures[index];
  const show = makeFigure(node);
  if (figure.id) node.id = figure.id;
  if (figure.names) node.querySelector(".picture").style.height = `${BAR_HEIGHT * figure.names.length + 20}px`;
  const drawing = (chosen) => ({ intervals, graph }[chosen.kind] ?? lineChart)(chosen);
  node.showView = (name) => {
    const first = Object.values(figure.views ?? [figure])[0];
    const chosen = name ? figure.views[name] ?? { ...first, series: [], title: `${first.title}: not recorded` } : first;
    show(chosen.title, drawing(chosen));
  };
  node.showView();
});

document.querySelectorAll(".switch button").forEach((button) => {
  button.onclick = () => {
    for (const other of button.parentNode.children) other.setAttribute("aria-pressed", other === button);
    button.closest("section").querySelectorAll("figure").forEach((node) => node.showView(button.textContent));
  };
});

/** By the number that a cell starts with, or else as text. */
function compareCells(one, other) {
  const [a, b] = [one, other].map((text) => parseFloat(text.replace(/^[±<\s]+|,(?=\d)/g, "")));
  if (Number.isNaN(a) && Number.isNaN(b)) return one.localeCompare(other, "en", { numeric: true });
  return Number.isNaN(a) - Number.isNaN(b) || a - b;
}

document.querySelectorAll("th").forEach((head) => {
  head.firstChild.onclick = () => {
    const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const [body] = head.closest("table").tBodies;
    const text = (row) => row.cells[head.cellIndex].textContent.trim();
    for (const other of head.parentNode.cells) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    body.append(...[...body.rows].sort((a, b) => sign * compareCells(text(a), text(b))));
  };
});

if (find("#stage")) startPlayer(data.animation.clips);
