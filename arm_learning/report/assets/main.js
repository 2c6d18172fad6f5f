// Fills in the pictures for which there is data, and hides the others.

for (const legend of document.querySelectorAll(".legend.joints")) {
  legend.append(...data.joints.map((name, joint) =>
    html("span", {}, html("i", { style: `background: ${colour(joint)}` }), name)));
}
find("#arm").hidden = find("#traces").hidden = !data.clips.length;
find("#fits").hidden = !data.fits.length;
if (data.clips.length) startPlayer();
if (data.fits.length) showFits();
if (data.network) showNetwork();
