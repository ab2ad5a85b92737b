
// Return the unrounded value of `cell`, else the number that its text starts with, else NaN.
function getSortValue(cell) {
  if ("value" in cell.dataset) return Number(cell.dataset.value);
  const text = cell.textContent.replace("−", "-");
  return Number(text.match(/^[<>]?(-?[\d.]+)%?($| \(| to )/)?.[1]);
}

// `direction` is 1 for ascending and -1 for descending. Empty cells go last in both.
function sortTable(table, columnIndex, direction) {
  const headings = table.tHead.rows[0].cells;
  for (const heading of headings) heading.removeAttribute("aria-sort");
  headings[columnIndex].ariaSort = direction > 0 ? "ascending" : "descending";
  const entries = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[columnIndex];
    return { row, text: cell.textContent, value: getSortValue(cell) };
  });
  const isNumeric = entries.every(({ text, value }) => !text || !Number.isNaN(value));
  const collator = new Intl.Collator(undefined, { numeric: true });
  const compareEntries = (a, b) => (isNumeric ? a.value - b.value : collator.compare(a.text, b.text));
  entries.sort((a, b) => !a.text - !b.text || direction * compareEntries(a, b));
  table.tBodies[0].append(...entries.map(({ row }) => row));
  table.parentNode.scrollTop = 0;
  saveState(`sort ${table.id}`, [columnIndex, direction]);
}

for (const table of document.querySelectorAll("table.data")) {
  for (const heading of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => {
      sortTable(table, heading.cellIndex, heading.ariaSort === "ascending" ? -1 : 1);
    });
  }
  const savedSort = savedState[`sort ${table.id}`];
  if (savedSort) sortTable(table, ...savedSort);
}

// A spreadsheet would evaluate such text as a formula.
const escapeFormula = (text) => (/^[=@+-]/.test(text) && Number.isNaN(Number(text)) ? "'" + text : text);
const quoteField = (text) => (/[",\t\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
const formatDelimited = (rows, separator) => rows.map((row) => row.map(quoteField).join(separator) + "\n").join("");

function readVisibleRows(tableId) {
  const rows = [...getElement(tableId).rows].filter((row) => !row.hidden);
  return rows.map((row) => [...row.cells].map((cell) => escapeFormula(cell.textContent)));
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const rows = readVisibleRows(button.dataset.copy);
    const table = document.createElement("table");
    for (const cells of rows) {
      const row = table.insertRow();
      for (const text of cells) row.insertCell().textContent = text;
    }
    const contents = { "text/plain": formatDelimited(rows, "\t"), "text/html": table.outerHTML };
    try {
      await navigator.clipboard.write([new ClipboardItem(contents)]);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Not allowed here: download it";
    }
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
}

for (const button of document.querySelectorAll("[data-download]")) {
  button.addEventListener("click", () => {
    const csv = formatDelimited(readVisibleRows(button.dataset.download), ",");
    const link = document.createElement("a");
    // Excel decodes UTF-8 only after a byte order mark.
    link.href = URL.createObjectURL(new Blob(["\ufeff" + csv]));
    link.download = button.dataset.download + ".csv";
    link.click();
  });
}

let collapsedTables = [];
addEventListener("beforeprint", () => {
  collapsedTables = [...document.querySelectorAll("details:not([open])")];
  for (const details of collapsedTables) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of collapsedTables) details.open = false;
});
