// Buttons that save a table as CSV and a figure as SVG, each with what it takes to read it away from the page.

const SVG = "http://www.w3.org/2000/svg";
const NUMBER = /^[-+]?[\d,]+(\.\d+)?(e[-+]?\d+)?$/;
const STYLES = ["fill", "stroke", "stroke-width", "stroke-dasharray", "stroke-linejoin", "text-anchor", "font-size"];
const LEFT = -150;
const LINE_HEIGHT = 1.4;
// So many characters fit a figure's width at a font size of 1.
const WIDTH_IN_CHARACTERS = 1900;

function oneLine(text) {
  return text.replace(/[\s\p{Cc}]+/gu, " ").trim();
}

// As in "FantasyID, trufor: Scores". The parts of the page around a thing say what they are about.
function titleOf(element, name) {
  const about = [];
  for (let part = element; part; part = part.parentElement) {
    if (part.dataset.about) about.unshift(part.dataset.about);
  }
  return oneLine(about.length ? `${about.join(", ")}: ${name}` : name);
}

// The definitions of the terms in `text`, and the run.
function footnotes(text) {
  const terms = [...document.querySelectorAll("dt[data-pattern]")];
  const used = terms.filter((term) => new RegExp(`\\b${term.dataset.pattern}\\b`).test(text));
  const definitions = used.map((term) => `${term.textContent}. ${term.nextElementSibling.textContent}`);
  return [...definitions, `From raypad: ${document.title}`].map(oneLine);
}

function download(title, extension, type, contents) {
  const name = title.replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "");
  const href = URL.createObjectURL(new Blob([contents], { type }));
  Object.assign(document.createElement("a"), { href, download: `${name.slice(0, 100)}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
function csvCell(text) {
  const safe = /^'*[-=+@]/.test(text) && !NUMBER.test(text) ? `'${text}` : text;
  return /[",;]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

// A cell's own text and its small print.
function partsOf(cell) {
  const small = cell.querySelector("small");
  const own = [...cell.childNodes].filter((node) => node !== small);
  let text = oneLine(own.map((node) => node.textContent).join(""));
  if (cell.tagName === "TD" && NUMBER.test(text)) text = text.replaceAll(",", "");
  if (cell.tagName === "TD" && text === "-") text = "";
  return [text, oneLine(small?.textContent ?? "")];
}

// The header comes first, so that a program can read the file. Small print gets a column of its own, and none is empty.
function saveTable(table) {
  const [header, ...body] = [...table.rows].filter((row) => !row.hidden).map((row) => [...row.cells].map(partsOf));
  const rows = [[], ...body.map(() => [])];
  header.forEach(([name, hint], column) => {
    const cells = body.map((row) => row[column] ?? ["", ""]);
    if (body.length && cells.every(([text]) => !text)) return;
    rows[0].push(hint ? `${name} (${hint})` : name);
    cells.forEach(([text], row) => rows[row + 1].push(text));
    if (cells.some(([, small]) => small)) {
      rows[0].push(`${name}: detail`);
      cells.forEach(([, small], row) => rows[row + 1].push(small));
    }
  });

  const title = titleOf(table, table.caption?.textContent ?? table.ariaLabel);
  const block = table.closest(".table") ?? table;
  const notes = [...block.querySelectorAll(".note")];
  if (block.nextElementSibling?.matches(".note")) notes.push(block.nextElementSibling);
  const beneath = [title, ...notes.map((note) => oneLine(note.textContent)), ...footnotes(`${title} ${rows[0]}`)];
  const lines = [...rows, [], ...beneath.map((text) => [text])].map((row) => row.map(csvCell).join(","));
  download(title, "csv", "text/csv", `\ufeff${lines.join("\r\n")}\r\n`);
}

function svgElement(tag, attributes, text = "") {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

// A copy that needs no style sheet, in the colours of the light theme.
function styledCopy(svg) {
  document.documentElement.classList.add("light");
  const copy = svg.cloneNode(true);
  const originals = svg.querySelectorAll("*");
  copy.querySelectorAll("*").forEach((element, number) => {
    const style = getComputedStyle(originals[number]);
    for (const name of STYLES) element.setAttribute(name, style.getPropertyValue(name));
    for (const name of ["style", "data-steps", "data-readings"]) element.removeAttribute(name);
    if (element.matches(".pointed")) element.remove();
    if (element.matches("text, title")) element.textContent = oneLine(element.textContent);
  });
  document.documentElement.classList.remove("light");
  return copy;
}

// Writes wrapped text from `top` down, and gives where it ends.
function write(parent, text, left, top, size) {
  const most = Math.floor((WIDTH_IN_CHARACTERS - 2 * (left - LEFT)) / size);
  for (const line of text.match(new RegExp(`.{1,${most}}(?: |$)|.{1,${most}}`, "gu")) ?? []) {
    top += size * LINE_HEIGHT;
    parent.append(svgElement("text", { x: left, y: top, "font-size": size, fill: "#1b2330" }, line));
  }
  return top;
}

function saveFigure(figure) {
  const original = figure.querySelector("svg");
  const title = titleOf(figure, figure.querySelector("figcaption").textContent);
  const file = svgElement("svg", { "font-family": "sans-serif", role: "img" });
  const paper = svgElement("rect", { x: -190, width: 1250, fill: "#fff" });
  file.append(svgElement("title", {}, title), svgElement("desc", {}, oneLine(original.ariaLabel)), paper);

  let bottom = write(file, title, LEFT, 10, 38) + 50;
  const plot = svgElement("g", { transform: `translate(0 ${bottom})` });
  plot.append(...styledCopy(original).childNodes);
  file.append(plot);
  bottom += 1170;

  for (const curve of plot.querySelectorAll("g.pen:has(title)")) {
    const sample = curve.querySelector("path, circle").cloneNode();
    const y = bottom + 32;
    const place = sample.matches("path") ? { d: `M${LEFT} ${y}h110` } : { cx: LEFT + 55, cy: y };
    for (const [name, value] of Object.entries(place)) sample.setAttribute(name, value);
    file.append(sample);
    bottom = write(file, curve.querySelector("title").textContent, LEFT + 130, bottom, 30);
  }
  for (const text of footnotes(`${title} ${original.dataset.x} ${original.dataset.y}`)) {
    bottom = write(file, text, LEFT, bottom + 14, 22);
  }

  const height = Math.ceil(bottom + 40);
  paper.setAttribute("height", height);
  file.setAttribute("viewBox", `-190 0 1250 ${height}`);
  download(title, "svg", "image/svg+xml", new XMLSerializer().serializeToString(file));
}

function saveButton(text, name, save) {
  const button = document.createElement("button");
  Object.assign(button, { className: "save screen-only", textContent: text, ariaLabel: `${text}: ${name}` });
  button.addEventListener("click", save);
  return button;
}

for (const table of document.querySelectorAll(".scroll > table")) {
  table.parentElement.after(saveButton("Save as CSV", table.ariaLabel, () => saveTable(table)));
}
for (const svg of document.querySelectorAll("figure > svg[data-x]")) {
  const figure = svg.parentElement;
  svg.after(saveButton("Save as SVG", figure.querySelector("figcaption").textContent, () => saveFigure(figure)));
}
