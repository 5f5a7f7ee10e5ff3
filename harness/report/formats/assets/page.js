"use strict";

const casesOf = (cell) => [...(cell.querySelector("template")?.content.querySelectorAll("details") ?? [])];
const searchText = (matrix) => matrix.querySelector("[name=text]").value.trim().toLowerCase();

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
  const text = searchText(matrix);
  for (const row of rows) {
    const [, ...cells] = row.cells;
    cells.forEach((cell, index) => (cell.hidden = columns[index].hidden));
    const { check, rule, level } = row.dataset;
    const shown = cells.filter((cell) => !cell.hidden);
    const outcomes = shown.flatMap((cell) => cell.dataset.outcomes?.split(" ") ?? []);
    // A case is spelled as in pytest and JUnit, so that a name copied from there is found.
    const names = shown.flatMap(casesOf).map((one) => `${check}[${one.dataset.case}]`);
    row.hidden = !(
      outcomes.length &&
      allows("outcome", ...outcomes) &&
      allows("level", level) &&
      [rule, ...names].some((words) => words.toLowerCase().includes(text))
    );
  }
  for (const family of matrix.querySelectorAll("tbody")) {
    family.hidden = !family.querySelector(".check:not([hidden])");
  }
  const shown = rows.filter((row) => !row.hidden).length;
  matrix.querySelector("output").value = `${shown} of ${rows.length} checks`;
}

const dialog = document.querySelector("dialog");

// A selection that is dragged across the dialog's edge also ends in a click on the backdrop.
let ends = [];
dialog.addEventListener("pointerdown", ({ target }) => (ends = [target]));
dialog.addEventListener("pointerup", ({ target }) => ends.push(target));
dialog.addEventListener("click", ({ target }) => [target, ...ends].every((one) => one === dialog) && dialog.close());

// The open dialog has a history entry of its own, so that Back closes it and stays on the report.
dialog.addEventListener("close", () => !dialog.open && history.state?.dialog && history.back());
addEventListener("popstate", () => dialog.close());

/** Shows a cell's results. `choose` gets its cases, worst first, and returns those to unfold. */
function openCell(cell, choose) {
  dialog.lastElementChild.replaceChildren(cell.querySelector("template").content.cloneNode(true));
  const cases = [...dialog.querySelectorAll("details")];
  const chosen = choose(cases).filter(Boolean);
  chosen.forEach((one) => (one.open = true));
  if (!history.state?.dialog) history.pushState({ ...history.state, dialog: true }, "");
  dialog.showModal();
  dialog.scrollTop = 0;
  if (chosen[0] !== cases[0]) chosen[0].scrollIntoView({ block: "nearest" });
}

// The filters are kept in the history entry, since a browser would restore the menus alone.
const controls = [...document.querySelectorAll(".filters [name]")];
controls.forEach((control, index) => (control.value = history.state?.filters?.[index] ?? ""));

for (const matrix of document.querySelectorAll(".matrix")) {
  filter(matrix);
  matrix.addEventListener("input", () => {
    filter(matrix);
    history.replaceState({ filters: controls.map((control) => control.value) }, "");
  });
  matrix.addEventListener("click", (event) => {
    const cell = event.target.closest("td[data-place]");
    if (!cell) return;
    const [check, text] = [cell.parentElement.dataset.check, searchText(matrix)];
    const isFound = (one) => text && `${check}[${one.dataset.case}]`.toLowerCase().includes(text);
    // The outcome that the cell shows, or that the menu asks for, comes before the search.
    openCell(cell, (cases) => {
      const asked = cases.filter((one) => one.dataset.outcome === matrix.querySelector("[name=outcome]").value);
      const first = asked.length ? asked : cases.filter((one) => one.dataset.outcome === cases[0].dataset.outcome);
      return first.some(isFound) ? [first.find(isFound)] : [first[0], cases.find(isFound)];
    });
  });
  // What has the focus must lie clear of the header and the first column, which both stay put.
  matrix.querySelector(".scroll").addEventListener("focusin", ({ target, currentTarget: box }) => {
    const name = target.closest(".check")?.cells[0];
    if (!name || !target.matches(":focus-visible")) return;
    const top = box.querySelector("thead").offsetHeight;
    box.style.scrollPadding = `${top + 4}px 4px 4px ${name.offsetWidth + 4}px`;
    target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}

for (const reference of document.querySelectorAll(".reference")) {
  const { check, place, case: name } = reference.dataset;
  reference.addEventListener("click", () => {
    const cells = [...reference.closest(".blocks").querySelectorAll("td[data-place]")];
    const isOwn = (c) => c.dataset.place === place && c.parentElement.dataset.check === check;
    openCell(cells.find(isOwn), (cases) => [cases.find((one) => one.dataset.case === name)]);
  });
}

for (const button of document.querySelectorAll(".unfold")) {
  button.addEventListener("click", () => {
    const rows = button.parentElement.querySelectorAll(".folded");
    rows.forEach((row) => row.classList.remove("folded"));
    rows[0].tabIndex = -1;
    rows[0].focus();
    button.remove();
  });
}

// A phone shows no scroll bar, so a table that is too wide says so.
for (const box of document.querySelectorAll(".scroll")) {
  const sizes = new ResizeObserver(() => {
    box.previousElementSibling.hidden = box.scrollWidth <= box.clientWidth + 1;
  });
  sizes.observe(box);
  sizes.observe(box.firstElementChild);
}
