
// Cards stay in the order of subjects.tsv. Each table row holds its card's index.
const cards = [...document.querySelectorAll(".cards .card")];
const scanTableBody = getElement("subjects").tBodies[0];
const viewer = getElement("viewer");

function filterScans() {
  const query = getElement("search").value.trim().toLowerCase();
  const flagKind = getElement("filter").value;
  for (const row of scanTableBody.rows) {
    const card = cards[row.dataset.card];
    const flagKinds = card.dataset.flags.split(" ").filter(Boolean);
    const matchesKind = !flagKind || (flagKind === "any" ? flagKinds.length > 0 : flagKinds.includes(flagKind));
    row.hidden = card.hidden = !(matchesKind && card.dataset.search.toLowerCase().includes(query));
  }
  getElement("count").textContent = `${cards.filter((card) => !card.hidden).length} of ${cards.length} shown`;
}

for (const id of ["search", "filter"]) {
  getElement(id).addEventListener("input", () => {
    filterScans();
    // The scroll position may now be past the end of the shorter list.
    if (getElement("quality").getBoundingClientRect().top < 0) getElement("quality").scrollIntoView();
  });
}
filterScans();

const outlineCheckboxes = [getElement("masks"), getElement("viewer-masks")];
function setOutlinesVisible(isVisible) {
  document.body.classList.toggle("no-masks", !isVisible);
  for (const checkbox of outlineCheckboxes) saveState(checkbox.id, (checkbox.checked = isVisible));
}
for (const checkbox of outlineCheckboxes) {
  checkbox.addEventListener("change", () => setOutlinesVisible(checkbox.checked));
}
setOutlinesVisible(outlineCheckboxes[0].checked);
if (!document.querySelector(".outlined")) {
  for (const checkbox of [...outlineCheckboxes, getElement("whole")]) checkbox.parentNode.hidden = true;
}

function cloneCard(index) {
  const clone = cards[index].cloneNode(true);
  clone.removeAttribute("id");
  clone.hidden = false;
  return clone;
}

function showWholeSlice(svg) {
  const { size } = svg.dataset;
  const scaleBar = svg.querySelector(".bar");
  svg.setAttribute("viewBox", `0 0 ${size} ${size}`);
  scaleBar.setAttribute("d", scaleBar.getAttribute("d").replace(/.*h/, `M${size / 20} ${size * 0.94}h`));
}

// The open viewer is a history entry, so Back closes it, and Back from a patient page reopens it.
function renderViewer() {
  const index = history.state?.cardIndex;
  if (!cards[index]) return viewer.close();
  const clone = cloneCard(index);
  clone.append(clone.querySelector("template").content);
  clone.querySelector(".views")?.setAttribute("disabled", "");
  if (getElement("whole").checked) clone.querySelectorAll(".outlined").forEach(showWholeSlice);
  const hadFocus = getElement("enlarged").contains(document.activeElement);
  getElement("enlarged").replaceChildren(clone);
  if (!viewer.open) viewer.showModal();
  else if (hadFocus) getElement("next").focus();
}

function openViewer(cardIndex) {
  history[viewer.open ? "replaceState" : "pushState"]({ cardIndex }, "");
  renderViewer();
}

// Show the next (`offset` 1) or previous (-1) visible scan, in the table's current order.
function stepViewer(offset) {
  const rows = [...scanTableBody.rows];
  const start = rows.findIndex((row) => Number(row.dataset.card) === history.state.cardIndex);
  for (let index = start + offset; rows[index]; index += offset) {
    if (!rows[index].hidden) return openViewer(Number(rows[index].dataset.card));
  }
}

for (const row of scanTableBody.rows) {
  const index = Number(row.dataset.card);
  cards[index].querySelector(".views")?.addEventListener("click", () => openViewer(index));
  row.querySelector("a").addEventListener("click", (event) => {
    event.preventDefault();
    openViewer(index);
  });
}
getElement("whole").addEventListener("change", renderViewer);
getElement("previous").addEventListener("click", () => stepViewer(-1));
getElement("next").addEventListener("click", () => stepViewer(1));
getElement("close").addEventListener("click", () => viewer.close());
viewer.addEventListener("close", () => {
  if (!viewer.open && history.state) history.back();
});
viewer.addEventListener("keydown", (event) => {
  const offset = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (offset && !event.altKey && !event.metaKey) stepViewer(offset);
});
addEventListener("popstate", renderViewer);
renderViewer();
