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

const worklist = document.querySelector("#worklist");
const listed = () => [...worklist.querySelector("tbody").rows];

function filter() {
  const plain = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();
  const typed = worklist.querySelector("[type=search]").value.trim();
  const words = plain(typed).split(" ");
  const onlyNew = worklist.querySelector("[type=checkbox]")?.checked;
  const [{ value: site, dataset }] = worklist.querySelector("select").selectedOptions;
  let [held, shown] = [0, 0];
  for (const row of listed()) {
    const text = plain(row.textContent);
    const chosen = site === "" ? !("further" in row.dataset) : row.dataset.site === site;
    row.hidden = !chosen || (onlyNew && !("new" in row.dataset)) || !words.every((word) => text.includes(word));
    held += chosen;
    shown += !row.hidden;
  }
  // In words, so that a printout says what it is part of.
  const [total, count] = [Number(dataset.total), (number) => number.toLocaleString("en")];
  const whole = `${count(total)} row${total === 1 ? "" : "s"}${site && ` at ${site}`}`;
  const part = held < total ? `the ${worklist.dataset.part} ${count(held)} of ${whole}` : whole;
  const tests = [onlyNew && "new", typed && `matching “${typed}”`].filter(Boolean).join(", ");
  worklist.querySelector("output").value = `Showing ${tests ? `${count(shown)} (${tests}) among ${part}` : part}`;
}

// Each row brings its own line, in which nothing can pass for a formula. Excel needs the mark to read UTF-8.
function download() {
  const lines = [worklist, ...listed().filter((row) => !row.hidden)].map((each) => `${each.dataset.csv}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  const site = worklist.querySelector("select").value;
  Object.assign(document.createElement("a"), { href, download: `worklist${site && `-${site}`}.csv` }).click();
}

for (const button of document.querySelectorAll("thead button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
if (worklist) {
  worklist.addEventListener("input", filter);
  worklist.querySelector(".download").addEventListener("click", download);
  // After Back, the browser fills the controls in again, with no event of its own.
  addEventListener("pageshow", () => setTimeout(filter));
  filter();
}
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((each) => (each.open = true)));
