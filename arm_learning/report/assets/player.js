// Plays the clips one after another, with a cursor on the charts of errors and torques.

function startPlayer() {
  const [stage, scrub, menu, button] = ["#stage", "#scrub", "#clip", "#play"].map(find);
  const movers = new Map();
  let [clip, fraction, playing, before] = [data.clips[0], 0, false, null];

  function show() {
    const time = clip.start + fraction * (clip.end - clip.start);
    for (const [node, move] of movers) move(node === stage ? fraction : time);
    scrub.value = fraction;
    find("#clock").value = `${time.toFixed(1)} s`;
  }

  function follow(node, draw) {
    return keepDrawn(node, (width, height) => {
      movers.set(node, draw(width, height));
      show();
    });
  }

  const redrawStage = follow(stage, (width, height) => setStage(stage, width, height, clip));
  const redrawCharts = ["errors", "torques"].map((name) => {
    const node = find(`#${name}`);
    return follow(node, (width, height) => {
      const { title, rows, knee } = clip[name];
      node.previousElementSibling.textContent = title;
      const scale = knee ? stretchedScale(knee) : linearScale;
      return drawChart(node, width, height, jointLines(rows, clip.start, clip.end), { scale });
    });
  });

  function choose(index) {
    [clip, fraction, menu.selectedIndex] = [data.clips[index], 0, index];
    [redrawStage, ...redrawCharts].forEach((redraw) => redraw());
  }

  function play(wanted) {
    playing = wanted;
    button.textContent = playing ? "Pause" : "Play";
  }

  function tick(now) {
    if (playing && before !== null) {
      fraction += Math.min((now - before) / 1000, 0.1) / Math.max(clip.end - clip.start, 1);
      if (fraction >= 1) choose((menu.selectedIndex + 1) % data.clips.length);
      show();
    }
    before = now;
    requestAnimationFrame(tick);
  }

  menu.append(...data.clips.map(({ label }) => html("option", {}, label)));
  menu.hidden = data.clips.length === 1 && !clip.cut;
  menu.onchange = () => choose(menu.selectedIndex);
  button.onclick = () => play(!playing);
  scrub.oninput = () => {
    play(false);
    fraction = Number(scrub.value);
    show();
  };
  if (!data.skeleton.planar) {
    stage.classList.add("turns");
    stage.onpointerdown = (event) => stage.setPointerCapture(event.pointerId);
    stage.onpointermove = (event) => {
      if (!stage.hasPointerCapture(event.pointerId)) return;
      camera.yaw -= event.movementX / 120;
      camera.pitch = Math.max(0, Math.min(Math.PI / 2, camera.pitch + event.movementY / 120));
      redrawStage();
    };
  }
  choose(0);
  play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  requestAnimationFrame(tick);
}
