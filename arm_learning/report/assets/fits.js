// A small chart for each motion: the recording as a band, and the fitted optimum as a line.

const FITS_AT_FIRST = 8;

function showFits() {
  const channels = [...new Set(data.fits.flatMap((fit) => Object.keys(fit.channels)))];
  const redraws = [];
  let channel = channels[0];

  function add(fit) {
    const node = svg("svg", { class: "chart", role: "img", "aria-label": fit.label });
    const tag = fit.discounted ? [html("span", { class: "tag poor_fit" }, "discounted"), " "] : [];
    const caption = html("figcaption", {}, ...tag, fit.label);
    find("#fits .gallery").append(html("figure", {}, caption, node));
    redraws.push(keepDrawn(node, (width, height) => {
      const { recorded = [], fitted = [] } = fit.channels[channel] ?? {};
      drawChart(node, width, height, [
        ...jointLines(recorded, 0, fit.duration, "band"),
        ...jointLines(fitted, 0, fit.duration),
      ]);
    }));
  }

  const buttons = channels.map((name) => {
    const button = html("button", { type: "button", "aria-pressed": name === channel }, name);
    button.onclick = () => {
      channel = name;
      buttons.forEach((other) => other.setAttribute("aria-pressed", other === button));
      redraws.forEach((redraw) => redraw());
    };
    return button;
  });
  find("#channels").append(...buttons);
  data.fits.slice(0, FITS_AT_FIRST).forEach(add);

  const more = find("#fits .more");
  more.hidden = data.fits.length <= FITS_AT_FIRST;
  more.firstChild.textContent = data.fits.length < data.segments
    ? `Show ${data.fits.length} of the ${data.segments}, with the worst fits among them`
    : `Show all ${data.fits.length}`;
  more.firstChild.onclick = () => {
    more.hidden = true;
    data.fits.slice(FITS_AT_FIRST).forEach(add);
  };
}
