
const mapData = JSON.parse(getElement("map-data").textContent);
const mapSvg = getElement("map");
const COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#333333"];
const MARKERS = ["m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0", "m-4.5-4.5h9v9h-9z", "m0-6l6 10h-12z", "m0-6l6 6l-6 6l-6-6z"];

function appendSvg(parent, tag, attributes, text = "") {
  const element = document.createElementNS(mapSvg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// Map the range of `values` to pixels, with ticks at 1, 2 or 5 times a power of ten.
function createScale(values, startPixel, endPixel) {
  const [minimum, maximum] = [Math.min(...values), Math.max(...values)];
  const margin = (maximum - minimum || Math.abs(maximum) || 1) * 0.06;
  const [low, high] = [minimum - margin, maximum + margin];
  const minStep = (high - low) / Math.max(Math.abs(endPixel - startPixel) / 60, 4);
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(minStep))).find((n) => n >= minStep);
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) ticks.push(Number((n * step).toPrecision(10)));
  const toPixel = (value) => startPixel + ((value - low) / (high - low)) * (endPixel - startPixel);
  return { toPixel, ticks };
}

function drawAxes(box, [xAxis, yAxis], [xScale, yScale]) {
  if (yAxis.band !== null) {
    const y = yScale.toPixel(yAxis.band);
    const height = yScale.toPixel(-yAxis.band) - y;
    appendSvg(mapSvg, "rect", { class: "band", x: box.left, width: box.right - box.left, y, height });
  }
  for (const tick of xScale.ticks) {
    const x = xScale.toPixel(tick);
    appendSvg(mapSvg, "path", { class: "grid", d: `M${x} ${box.top}V${box.bottom}` });
    appendSvg(mapSvg, "text", { x, y: box.bottom + 16, "text-anchor": "middle" }, tick);
  }
  for (const tick of yScale.ticks) {
    const y = yScale.toPixel(tick);
    appendSvg(mapSvg, "path", { class: "grid", d: `M${box.left} ${y}H${box.right}` });
    appendSvg(mapSvg, "text", { x: box.left - 6, y: y + 4, "text-anchor": "end" }, tick);
  }
  const title = { "text-anchor": "middle", "font-weight": 600 };
  appendSvg(mapSvg, "text", { ...title, x: (box.left + box.right) / 2, y: box.bottom + 38 }, xAxis.label);
  appendSvg(mapSvg, "text", { ...title, transform: `translate(13 ${box.bottom / 2}) rotate(-90)` }, yAxis.label);
}

function drawLegend(levels, getMarker) {
  getElement("legend").replaceChildren();
  for (const level of levels) {
    const entry = getElement("legend").appendChild(document.createElement("span"));
    appendSvg(appendSvg(entry, "svg", { viewBox: "-7 -7 14 14" }), "path", getMarker(level, 0, 0));
    entry.append(level ?? "not known");
  }
}

// Show the card of `point` beside the map. The selected point is the map's only tab stop.
function selectPoint(point) {
  const index = Number(point.dataset.card);
  for (const other of mapSvg.querySelectorAll(".point")) {
    other.setAttribute("tabindex", other === point ? 0 : -1);
    other.classList.toggle("selected", other === point);
  }
  const clone = cloneCard(index);
  clone.querySelector(".views")?.addEventListener("click", () => openViewer(index));
  getElement("selection").replaceChildren(clone);
  saveState("selected card", point.dataset.card);
}

function drawPoint(index, marker) {
  const name = cards[index].querySelector("h3").textContent;
  const attributes = { class: "point", role: "button", tabindex: -1, "aria-label": name, "data-card": index };
  const point = appendSvg(mapSvg, "path", { ...attributes, ...marker });
  appendSvg(point, "title", {}, name);
  point.addEventListener("focus", () => selectPoint(point));
  point.addEventListener("click", () => {
    selectPoint(point);
    getElement("selection").scrollIntoView({ block: "nearest" });
  });
  return point;
}

function handleMapKey(event) {
  const points = [...mapSvg.querySelectorAll(".point")];
  const index = points.indexOf(event.target);
  const offset = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
  if (event.altKey || event.metaKey) return;
  if (event.key === "Enter" || event.key === " ") openViewer(Number(event.target.dataset.card));
  else if (offset) points[index + offset]?.focus();
  else return;
  event.preventDefault();
}

function drawMap() {
  const [xAxis, yAxis] = ["map-x", "map-y"].map((id) => mapData.axes[getElement(id).value]);
  const groups = mapData.colours[getElement("map-colour").value].values;
  const [points, reference] = ["values", "reference"].map((key) =>
    xAxis[key].map((x, index) => ({ x, y: yAxis[key][index] ?? null, index })).filter(({ x, y }) => x !== null && y !== null),
  );
  const width = Math.max(mapSvg.parentNode.clientWidth, 280);
  const box = { left: 62, right: width - 8, top: 8, bottom: Math.min(width * 0.9, 420) };
  mapSvg.replaceChildren();
  mapSvg.setAttribute("viewBox", `0 0 ${width} ${box.bottom + 46}`);

  const levels = [...new Set(points.map(({ index }) => groups[index]))];
  levels.sort((a, b) => (a === null) - (b === null) || String(a).localeCompare(String(b), undefined, { numeric: true }));
  const getMarker = (level, x, y) => {
    const n = levels.indexOf(level);
    return { d: `M${x} ${y}${MARKERS[n % MARKERS.length]}`, fill: level === null ? "#8b94a1" : COLOURS[n % COLOURS.length] };
  };
  drawLegend(levels, getMarker);
  const hasBand = yAxis.band !== null && points.length > 0;
  getElement("map-note").textContent = [
    `Scans with both values: ${points.length} of ${cards.length}.`,
    reference.length ? "Pale dots are the saved model's scans." : "",
    hasBand ? "Above the grey band a small change of outline grows in the simulation, and below it fades." : "",
    ...new Set([xAxis.caveat, yAxis.caveat]),
  ].join(" ");
  if (!points.length) return;

  const allPoints = [...points, ...reference];
  const bandLimits = hasBand ? [-yAxis.band, yAxis.band] : [];
  const xScale = createScale(allPoints.map(({ x }) => x), box.left, box.right);
  const yScale = createScale([...allPoints.map(({ y }) => y), ...bandLimits], box.bottom, box.top);
  drawAxes(box, [xAxis, yAxis], [xScale, yScale]);
  for (const { x, y } of reference) {
    appendSvg(mapSvg, "circle", { class: "reference", cx: xScale.toPixel(x), cy: yScale.toPixel(y), r: 3 });
  }
  // The arrow keys follow document order, which is left to right.
  points.sort((a, b) => a.x - b.x);
  const elements = points.map(({ x, y, index }) => drawPoint(index, getMarker(groups[index], xScale.toPixel(x), yScale.toPixel(y))));
  const selected = elements.find((element) => element.dataset.card === savedState["selected card"]);
  if (selected) selectPoint(selected);
  else elements[0].setAttribute("tabindex", 0);
}

for (const id of ["map-x", "map-y", "map-colour"]) getElement(id).addEventListener("change", drawMap);
mapSvg.addEventListener("keydown", handleMapKey);
addEventListener("resize", drawMap);
drawMap();
