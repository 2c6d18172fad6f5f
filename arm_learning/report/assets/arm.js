// The arm's animation. A pose is a list of [x, y, z]; `skeleton` says how they are joined.

const { skeleton } = data.animation ?? { skeleton: {} };
const camera = { yaw: skeleton.yaw, pitch: skeleton.pitch };
const TRAIL_SECONDS = 1.5;

/** A point as [right, up, towards the viewer]. */
function seen([x, y, z]) {
  const { yaw, pitch } = camera;
  const forward = x * Math.cos(yaw) + y * Math.sin(yaw);
  return [
    y * Math.cos(yaw) - x * Math.sin(yaw),
    z * Math.cos(pitch) - forward * Math.sin(pitch),
    z * Math.sin(pitch) + forward * Math.cos(pitch),
  ];
}

/** The pose a `fraction` of the way through `frames`. */
function poseAt(frames, fraction) {
  const place = fraction * (frames.length - 1);
  const [before, after] = [frames[Math.floor(place)], frames[Math.ceil(place)]];
  return before.map((point, i) => point.map((x, k) => x + (after[i][k] - x) * (place % 1)));
}

/** A function from points to pixels, which keeps the whole clip in the picture. */
function framing(clip, width, height) {
  const points = [...clip.arm, ...(clip.reference ?? [])].flat();
  const shadows = skeleton.planar ? [] : points.map(([x, y]) => [x, y, 0]);
  const view = [...points, ...shadows].map(seen);
  const [[left, right], [low, high]] = [0, 1].map((k) => extent(view.map((point) => point[k])));
  const zoom = Math.min((width - 70) / (right - left || 1), (height - 80) / (high - low || 1));
  return (point) => {
    const [x, y, depth] = seen(point);
    return [width / 2 + zoom * (x - (left + right) / 2), height / 2 + 4 - zoom * (y - (low + high) / 2), depth];
  };
}

/** Grid lines: on the floor, or behind an arm that moves in a plane. */
function floorLines(pixel, width, height) {
  const { planar, reach } = skeleton;
  const steps = Array.from({ length: planar ? 81 : 9 }, (_, i) => i - (planar ? 40 : 4));
  const [x, y] = pixel([0, 0, 0]);
  const size = 0.8 * reach;
  return steps.flatMap((i) => (planar
    ? [[[x + 32 * i, 0], [x + 32 * i, height]], [[0, y + 32 * i], [width, y + 32 * i]]]
    : [[[(i * size) / 4, -size, 0], [(i * size) / 4, size, 0]].map(pixel),
      [[-size, (i * size) / 4, 0], [size, (i * size) / 4, 0]].map(pixel)]));
}

const strokes = (kind, lines) => svg("path", { class: kind, d: lines.map(pathThrough).join("") });

/** Draw what stands still. `move` draws the arm a fraction into the clip. */
const stage = (clip) => (node, width, height) => {
  const { bones, tips, planar } = skeleton;
  const pixel = framing(clip, width, height);
  const links = (pose) => bones.map((bone) => bone.map((i) => pose[i]));
  const tracks = (frames) => tips.map((tip) => frames.map((pose) => pixel(pose[tip])));
  const [baseX, baseY] = pixel(clip.arm[0][0]);
  const moving = svg("g");
  node.replaceChildren(
    strokes("floor", floorLines(pixel, width, height)),
    svg("circle", { class: "base", cx: baseX, cy: baseY, r: 16 }),
    strokes("route", tracks(clip.reference ?? [])),
    moving,
    svg("text", { x: width - 12, y: 20, "text-anchor": "end" }, planar ? "" : "drag to turn"),
  );
  const move = (fraction) => {
    const pose = poseAt(clip.arm, fraction);
    const now = Math.floor(fraction * (clip.arm.length - 1)) + 1;
    const length = Math.ceil((TRAIL_SECONDS * clip.arm.length) / (clip.end - clip.start));
    const pixels = pose.map(pixel);
    const nearestLast = links(pixels).sort(([a, b], [c, d]) => a[2] + b[2] - c[2] - d[2]);
    const hubs = (link) => link.filter((end) => !tips.includes(pixels.indexOf(end)));
    moving.replaceChildren(
      strokes("shadow", planar ? [] : links(pose.map(([x, y]) => pixel([x, y, 0])))),
      strokes("ghost", clip.reference ? links(poseAt(clip.reference, fraction).map(pixel)) : []),
      strokes("trail", tracks([...clip.arm.slice(Math.max(0, now - length), now), pose])),
      ...nearestLast.flatMap((link) => [
        strokes("edge", [link]),
        strokes("link", [link]),
        ...hubs(link).map(([cx, cy]) => svg("circle", { class: "hub", cx, cy, r: 7 })),
      ]),
    );
  };
  const mark = (colour) => svg("circle", { cx: 11, cy: 5, r: 5, style: `fill: var(--${colour})` });
  const time = (frame) => clip.start + ((clip.end - clip.start) * frame) / (clip.arm.length - 1);
  return {
    move,
    keys: [[mark("accent"), "arm"], ...(clip.reference ? [[mark("ghost"), "reference"]] : [])],
    rows: () => [["time (s)", "point", "x (m)", "y (m)", "z (m)"],
      ...clip.arm.flatMap((pose, frame) => pose.map((point, i) => [time(frame), i, ...point]))],
  };
};

/** Plays the chosen clip over and over, with a cursor on the charts of errors and torques. */
function startPlayer(clips) {
  const [scrub, menu, button] = ["#scrub", "#clip", "#play"].map(find);
  const figures = Object.fromEntries(["stage", "errors", "torques"].map((id) => [id, makeFigure(find(`#${id}`))]));
  const movers = {};
  let [clip, fraction, playing, before] = [clips[0], 0, false, null];

  function show() {
    const time = clip.start + fraction * (clip.end - clip.start);
    for (const [id, move] of Object.entries(movers)) move(id === "stage" ? fraction : time);
    scrub.value = fraction;
    find("#clock").value = `${time.toFixed(1)} s`;
  }

  function draw(id) {
    const drawing = id === "stage" ? stage(clip) : lineChart(clip[id]);
    figures[id](id === "stage" ? clip.label : clip[id].title, (...place) => {
      const drawn = drawing(...place);
      movers[id] = drawn.move;
      show();
      return drawn;
    });
  }

  function play(wanted) {
    playing = wanted;
    button.textContent = playing ? "Pause" : "Play";
  }

  function tick(now) {
    if (playing && before !== null) {
      fraction = (fraction + Math.min((now - before) / 1000, 0.1) / Math.max(clip.end - clip.start, 1)) % 1;
      show();
    }
    before = now;
    requestAnimationFrame(tick);
  }

  menu.append(...clips.map(({ label }) => html("option", {}, label)));
  menu.hidden = clips.length === 1;
  menu.onchange = () => {
    [clip, fraction] = [clips[menu.selectedIndex], 0];
    Object.keys(figures).forEach(draw);
  };
  button.onclick = () => play(!playing);
  scrub.oninput = () => {
    play(false);
    fraction = Number(scrub.value);
    show();
  };
  if (!skeleton.planar) {
    const picture = find("#stage .picture");
    picture.classList.add("turns");
    picture.onpointerdown = (event) => picture.setPointerCapture(event.pointerId);
    picture.onpointermove = (event) => {
      if (!picture.hasPointerCapture(event.pointerId)) return;
      camera.yaw -= event.movementX / 120;
      camera.pitch = Math.max(0, Math.min(Math.PI / 2, camera.pitch + event.movementY / 120));
      draw("stage");
    };
  }
  menu.onchange();
  play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  requestAnimationFrame(tick);
}
