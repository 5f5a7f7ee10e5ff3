"use strict";

function drawCharts() {
  const theme = getComputedStyle(document.documentElement);
  const colour = (name) => theme.getPropertyValue(name).trim();
  const themed = (key, value) => (key.endsWith("color") ? colour(value) : value);
  const axis = {
    gridcolor: colour("--line"),
    zerolinecolor: colour("--line"),
    automargin: true,
    ticklabelstandoff: 4,
    title: { standoff: 8 },
  };
  const layout = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("--quiet") },
    margin: { l: 10, r: 14, t: 10, b: 10 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    hoverlabel: { bgcolor: colour("--card"), font: { color: colour("--text") }, namelength: -1 },
    xaxis: axis,
    yaxis: axis,
  };
  for (const chart of document.querySelectorAll(".chart")) {
    const figure = JSON.parse(chart.dataset.figure, themed);
    const config = { displayModeBar: false, responsive: true };
    const { height = 290, ...own } = figure.layout;
    chart.style.height = `${height}px`;
    Plotly.react(chart, figure.data, { ...own, template: { layout } }, config);
  }
}

function filter(matrix) {
  const wanted = (name) => matrix.querySelector(`[name=${name}]`).value;
  const allows = (name, ...values) => !wanted(name) || values.includes(wanted(name));
  const columns = [...matrix.querySelectorAll(".endpoints th")];
  for (const column of columns) {
    const { server, endpoint } = column.dataset;
    column.hidden = !(allows("server", server) && allows("endpoint", endpoint));
  }
  for (const heading of matrix.querySelectorAll(".server")) {
    const own = columns.filter((c) => !c.hidden && c.dataset.server === heading.dataset.server);
    heading.hidden = !own.length;
    heading.colSpan = own.length;
  }
  const rows = [...matrix.querySelectorAll(".check")];
  const text = wanted("text").trim().toLowerCase();
  for (const row of rows) {
    const [name, ...cells] = row.cells;
    cells.forEach((cell, index) => (cell.hidden = columns[index].hidden));
    const outcomes = cells.flatMap((c) => (!c.hidden && c.dataset.outcomes?.split(" ")) || []);
    row.hidden = !(
      outcomes.length &&
      allows("outcome", ...outcomes) &&
      allows("level", row.dataset.level) &&
      `${name.textContent} ${row.dataset.rule}`.toLowerCase().includes(text)
    );
  }
  for (const family of matrix.querySelectorAll("tbody")) {
    family.hidden = !family.querySelector(".check:not([hidden])");
  }
  const shown = rows.filter((row) => !row.hidden).length;
  matrix.querySelector("output").value = `${shown} of ${rows.length} checks`;
}

const dialog = document.querySelector("dialog");
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());

for (const matrix of document.querySelectorAll(".matrix")) {
  filter(matrix);
  matrix.addEventListener("input", () => filter(matrix));
  matrix.addEventListener("click", (event) => {
    const panel = event.target.closest("td")?.querySelector("template");
    if (panel) {
      dialog.lastElementChild.replaceChildren(panel.content.cloneNode(true));
      dialog.showModal();
    }
  });
}

drawCharts();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
