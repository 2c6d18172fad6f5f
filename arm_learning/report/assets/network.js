// The communication graph, and each agent's distance from the common answer.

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

function showNetwork() {
  const { agents, edges, unit } = data.network;
  const [graph, convergence] = ["#graph", "#convergence"].map(find);
  keepDrawn(graph, (width, height) => {
    const radius = Math.min(width, height) / 2 - 22;
    const size = Math.max(2, Math.min(17, (2.6 * radius) / agents.length));
    const places = layOut(agents.length, edges)
      .map(([x, y]) => [width / 2 + radius * x, height / 2 + radius * y]);
    const thickness = Math.min(2, 200 / edges.length + 0.02);
    graph.replaceChildren(
      svg("path", {
        d: edges.map((edge) => pathThrough(edge.map((agent) => places[agent]))).join(""),
        "stroke-width": thickness,
      }),
      ...agents.flatMap(({ alone }, agent) => {
        const [cx, cy] = places[agent];
        return [
          svg("circle", { class: alone, cx, cy, r: size, "stroke-width": size / 8 },
            svg("title", {}, `agent ${agent}`)),
          svg("text", { x: cx, y: cy + 4, "text-anchor": "middle" }, size > 9 ? agent : ""),
        ];
      }),
    );
  });
  const lines = agents.map(({ clock, distance }, agent) => (
    { x: clock, y: distance, kind: "line", colour: colour(agent) }));
  keepDrawn(convergence, (width, height) =>
    drawChart(convergence, width, height, lines, { scale: logScale, unit, whole: !unit }));
}
