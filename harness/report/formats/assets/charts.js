"use strict";

/** An entry for each named trace, which shows or hides it, and one for each kind of band. */
function legendOf(chart, { data, layout }) {
  const entry = (tag, name, look, style) => {
    const [element, swatch] = [tag, "i"].map((kind) => document.createElement(kind));
    swatch.className = look;
    Object.assign(swatch.style, style);
    element.append(swatch, name);
    return element;
  };
  const traces = data.map((trace, index) => {
    const look = trace.type === "bar" ? "area" : trace.mode === "markers" ? "diamond" : trace.line.dash;
    const button = entry("button", trace.meta, look ?? "", { color: (trace.line ?? trace.marker).color });
    button.ariaPressed = true;
    button.addEventListener("click", () => {
      const visible = button.ariaPressed === "false";
      button.ariaPressed = visible;
      Plotly.restyle(chart, { visible }, index);
    });
    return button;
  });
  const bands = new Map(layout.shapes?.filter((shape) => shape.name).map((band) => [band.name, band]));
  const areas = [...bands].map(([name, band]) => entry("span", name, "area", { color: band.fillcolor, opacity: 0.3 }));
  return [...traces, ...areas];
}

/** Hides each label that would touch an earlier one, or reach out of the chart. */
function thinLabels(chart) {
  const frame = chart.getBoundingClientRect();
  const kept = [];
  for (const label of chart.querySelectorAll(".xtick text, .ytick text, .annotation text")) {
    const box = label.getBoundingClientRect();
    const gap = label.closest(".annotation") ? 6 : 1;
    const touches = (other) =>
      box.left < other.right + gap && other.left < box.right + gap && box.top < other.bottom && other.top < box.bottom;
    const fits = box.left >= frame.left && box.right <= frame.right && !kept.some(touches);
    label.style.visibility = fits ? "" : "hidden";
    if (fits) kept.push(box);
  }
}

async function drawChart(chart) {
  const theme = getComputedStyle(document.documentElement);
  const colour = (name) => theme.getPropertyValue(name).trim();
  const themed = (key, value) => (key.endsWith("color") ? colour(value) : value);
  const figure = JSON.parse(chart.dataset.figure, themed);
  const axis = {
    gridcolor: colour("--line"),
    zerolinecolor: colour("--line"),
    automargin: true,
    exponentformat: "none",
    separatethousands: true,
    tickangle: 0,
    ticklabelstandoff: 4,
    title: { standoff: 8 },
  };
  const { height = 270, ...own } = figure.layout;
  const headings = Math.max(0, ...(own.annotations ?? []).map((one) => one.yshift + 12));
  const layout = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("--quiet") },
    margin: { l: 10, r: 14, t: 10 + headings, b: 10 },
    showlegend: false,
    hoverlabel: { bgcolor: colour("--card"), font: { color: colour("--text") }, namelength: -1 },
    xaxis: axis,
    yaxis: axis,
  };
  chart.previousElementSibling.replaceChildren(...legendOf(chart, figure));
  chart.style.height = `${height + headings}px`;
  const config = { displayModeBar: false, responsive: true };
  await Plotly.newPlot(chart, figure.data, { ...own, template: { layout } }, config);
  thinLabels(chart);
  chart.on("plotly_afterplot", () => thinLabels(chart));
}

const drawCharts = () => document.querySelectorAll(".chart").forEach(drawChart);
drawCharts();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
