// Shows a model's errors at the threshold that the reader chooses. picker.py describes the data.
const FIRST_ROWS = 60;
const MOST_ROWS_KEPT_TOGETHER = 16; // In print.

// The inverse of `pack` in packed_counts.py.
function unpack(packed) {
  const counts = [];
  let count = 0;
  for (const step of packed) {
    count += Math.max(step, 0);
    counts.push(...Array(Math.max(-step, 1)).fill(count));
  }
  return counts;
}

// As `percent` in formatting.py, which rounds an exact half to the even digit.
function percent(rate) {
  const value = 100 * rate;
  if (value > 0 && value < 0.005) return String(Number(value.toPrecision(1)));
  const roundsDown = (8 * value) % 4 === 1;
  return (roundsDown ? value - 0.001 : value).toFixed(2);
}

const rateOf = ({ errors, total }) => (total ? errors / total : -1);
const outOf = ({ errors, total }) => `${errors.toLocaleString("en")} of ${total.toLocaleString("en")}`;

// A slice's errors at the threshold of this index: of bona fide, of all attacks, and of each species.
function errorsAt(slice, index) {
  const [bonaFide, ...species] = slice.labels.map(({ total, accepted }) => ({ errors: accepted[index] ?? 0, total }));
  const attacks = { errors: 0, total: 0 };
  for (const { errors, total } of species) {
    attacks.errors += errors;
    attacks.total += total;
  }
  return [{ errors: bonaFide.total - bonaFide.errors, total: bonaFide.total }, attacks, ...species];
}

function readLabel(counts) {
  const [total, packed, named] = counts ?? [0, [], []];
  return { total, accepted: [...unpack(packed), ...named] };
}

// Its thresholds run from the strictest to the most lenient.
function readModel(script) {
  const data = JSON.parse(script.textContent);
  const slices = data.slices.map(([title, ...labels]) => ({ title, labels: labels.map(readLabel) }));
  const thresholds = data.thresholds.map(([rule, name, x, y], index) => {
    const [BPCER, APCER] = errorsAt(slices[0], index);
    return { rule, name, x, y, index, APCER, BPCER };
  });
  const main = thresholds[data.main];
  thresholds.sort((a, b) => a.APCER.errors - b.APCER.errors || b.BPCER.errors - a.BPCER.errors);
  return { ...data, slices, thresholds, main };
}

// Within the limit, the threshold with the fewest errors of the other kind. Of equals, a named one.
function bestWithin(thresholds, limited, limit) {
  const other = limited === "APCER" ? "BPCER" : "APCER";
  const allowed = thresholds.filter((one) => 100 * one[limited].errors <= limit * one[limited].total * (1 + 1e-12));
  allowed.sort((a, b) => a[other].errors - b[other].errors || a[limited].errors - b[limited].errors || !a.name - !b.name);
  return allowed[0];
}

function element(tag, text) {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

function tableRow(title, counts) {
  const row = document.createElement("tr");
  row.appendChild(element("th", title)).scope = "row";
  for (const count of counts) {
    const cell = row.appendChild(element("td", count.total ? percent(rateOf(count)) : "-"));
    if (count.total) {
      cell.className = `heat${Math.min(9, Math.floor(10 * Math.sqrt(rateOf(count))))}`;
      cell.append(element("small", outOf(count)));
    }
  }
  return row;
}

function shape(tag, className) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  made.classList.add(className);
  return made;
}

class Picker {
  constructor(root) {
    this.find = (selector) => root.querySelector(selector);
    this.form = this.find("form");
    this.plots = [...this.find(".picker-plots").children];
    this.tables = [...this.find(".picker-tables").children];
    this.order = this.find("[name=order]");
    this.more = this.find(".picker-more");
    this.lines = shape("path", "picker-lines");
    this.point = shape("circle", "picker-point");
    this.point.setAttribute("r", 18);
    // For the title of a saved figure. In view, it would move the plot under the pointer whenever it wraps.
    this.plotRule = Object.assign(document.createElement("span"), { hidden: true });
    this.mostRows = FIRST_ROWS;

    this.listen();
    this.form.reset();
    this.openModel();
    this.find(".picker-plain").hidden = true;
    this.find(".picker-live").hidden = false;
  }

  listen() {
    const { model, limited, limit, named, position } = this.form.elements;
    this.form.addEventListener("submit", (event) => event.preventDefault());
    model.addEventListener("change", () => this.openModel());
    limited.addEventListener("change", () => this.meetTarget());
    limit.addEventListener("input", () => this.meetTarget());
    named.addEventListener("change", () => this.moveTo(this.model.thresholds[named.value]));
    position.addEventListener("input", () => this.moveTo(this.model.thresholds[position.value]));
    this.order.addEventListener("change", () => this.showTable());
    this.more.addEventListener("click", () => {
      this.mostRows = Infinity;
      this.showTable();
    });
    for (const plot of this.plots) {
      const svg = plot.querySelector("figure > svg");
      svg.addEventListener("click", (event) => this.moveToPointer(svg, event));
      svg.addEventListener("pointermove", (event) => event.buttons === 1 && this.moveToPointer(svg, event));
    }
  }

  // A target stays, so that models can be compared at it.
  openModel() {
    const { model, named, position } = this.form.elements;
    const chosen = model.selectedIndex;
    this.plots.forEach((plot, number) => (plot.hidden = number !== chosen));
    this.tables.forEach((table, number) => (table.hidden = number !== chosen));
    this.plots[chosen].querySelector("figure > svg").append(this.lines, this.point);
    this.plots[chosen].querySelector("figcaption").append(this.plotRule);
    this.table = this.tables[chosen].querySelector("table");
    this.model = readModel(this.tables[chosen].querySelector("script"));

    position.max = this.model.thresholds.length - 1;
    named.replaceChildren(new Option("none", ""));
    named.options[0].disabled = true;
    this.model.thresholds.forEach(({ name }, place) => name && named.add(new Option(name, place)));
    this.show(this.model.main);
    this.meetTarget();
  }

  meetTarget() {
    const limited = this.form.elements.limited.value;
    const typed = this.form.elements.limit.value.replace("%", "").replace(",", ".").trim();
    const limit = Number(typed);
    if (!typed) return this.show(this.threshold);
    if (!(limit >= 0 && limit <= 100)) return this.show(this.threshold, "Give the target as a number from 0 to 100.");

    const { thresholds } = this.model;
    const counted = `the ${thresholds.length} thresholds that were counted`;
    const best = bestWithin(thresholds, limited, limit);
    if (best) return this.show(best, `The best of ${counted}, for ${limited} at most ${limit}%.`);
    const nearest = limited === "APCER" ? thresholds[0] : thresholds.at(-1);
    this.show(nearest, `None of ${counted} has ${limited} at most ${limit}%. This one comes nearest.`);
  }

  moveToPointer(svg, event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    const distance = (threshold) => Math.hypot(threshold.x - x, threshold.y - y);
    this.moveTo(this.model.thresholds.reduce((best, other) => (distance(other) < distance(best) ? other : best)));
  }

  moveTo(threshold) {
    this.form.elements.limit.value = "";
    this.show(threshold);
  }

  show(threshold, remark = "") {
    this.threshold = threshold;
    const { rule, name, x, y, APCER, BPCER } = threshold;
    const { named, position } = this.form.elements;
    const place = this.model.thresholds.indexOf(threshold);
    const apcer = `APCER ${percent(rateOf(APCER))}%`;
    const bpcer = `BPCER ${percent(rateOf(BPCER))}%`;
    named.value = name ? place : "";
    position.value = place;
    position.setAttribute("aria-valuetext", `${apcer}, ${bpcer}`);

    this.lines.setAttribute("d", `M0 ${y}h1000M${x} 0v1000`);
    this.point.setAttribute("cx", x);
    this.point.setAttribute("cy", y);
    this.plotRule.textContent = `, marked where ${rule}`;
    this.find(".picker-rule").textContent = rule;
    this.find(".picker-rates").textContent =
      `${this.model.model} then accepts ${outOf(APCER)} attacks (${apcer}), ` +
      `and rejects ${outOf(BPCER)} bona fide ${this.model.unit}s (${bpcer}).`;
    this.find(".picker-remark").textContent = remark;
    this.showTable();
  }

  showTable() {
    const { slices } = this.model;
    const [whole, ...rows] = slices.map((slice) => [slice.title, errorsAt(slice, this.threshold.index)]);
    const column = this.order.selectedIndex - 1;
    if (column >= 0) rows.sort(([, a], [, b]) => rateOf(b[column]) - rateOf(a[column]));
    const shown = rows.slice(0, this.mostRows);
    this.table.tBodies[0].replaceChildren(...[whole, ...shown].map((row) => tableRow(...row)));

    const isCut = shown.length < rows.length;
    const part = isCut ? `. The first ${shown.length} of ${rows.length} slices` : "";
    const { name, rule } = this.threshold;
    this.table.caption.textContent = `Errors (%) ${name ? `at the ${name} threshold, ` : ""}where ${rule}${part}`;
    this.table.ariaLabel = this.table.caption.textContent;
    this.table.querySelector(".printed-title td").textContent = `${this.model.model}: ${this.table.caption.textContent}`;
    this.table.closest(".table").classList.toggle("short", shown.length < MOST_ROWS_KEPT_TOGETHER);
    this.more.hidden = !isCut;
    this.more.textContent = `Show all ${rows.length} slices`;
    this.order.parentElement.hidden = rows.length < 2;
  }
}

document.querySelectorAll(".picker").forEach((root) => new Picker(root));
