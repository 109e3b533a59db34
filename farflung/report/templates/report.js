const collator = new Intl.Collator(undefined, { numeric: true });

// Null for a cell with nothing to sort by. Those go last in either direction.
function sortKey(cell) {
  const { value } = cell.dataset;
  if (value === undefined) return cell.textContent.trim() || null;
  return value === "" ? null : Number(value);
}

function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = [...table.tBodies[0].rows].map((row) => [sortKey(row.cells[heading.cellIndex]), row]);
  keyed.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
  });
  table.tBodies[0].append(...keyed.map(([, row]) => row));
}

function filter(worklist) {
  const plain = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();
  const words = plain(worklist.querySelector("input").value).split(" ");
  const site = worklist.querySelector("select").value;
  const rows = [...worklist.querySelector("tbody").rows];
  for (const row of rows) {
    const text = plain(row.textContent);
    row.hidden = (site !== "" && row.dataset.site !== site) || !words.every((word) => text.includes(word));
  }
  const counts = [rows.filter((row) => !row.hidden), rows].map(({ length }) => length.toLocaleString("en"));
  worklist.querySelector("output").value = `${counts.join(" of ")} shown`;
}

for (const button of document.querySelectorAll("thead button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
document.querySelector("#worklist")?.addEventListener("input", (event) => filter(event.currentTarget));
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((each) => (each.open = true)));
