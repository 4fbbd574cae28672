// Shows the values of the point of a curve that is nearest to the pointer.

const SIDE = 1000;
const REACH = 120;

// The inverse of the normal distribution, to within 0.0005 (Abramowitz and Stegun 26.2.23). It only places points.
function deviate(rate) {
  const t = Math.sqrt(-2 * Math.log(Math.min(rate, 1 - rate)));
  const size = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  return rate < 0.5 ? -size : size;
}

// As `Scale` in plots.py.
function scaleOf(curve) {
  const [axes, lowest, highest] = curve.dataset.scale.split(" ");
  const stretch = axes === "normal" ? deviate : Math.log;
  return (rate) => {
    const inside = Math.min(Math.max(rate, lowest), highest);
    return (SIDE * (stretch(inside) - stretch(lowest))) / (stretch(highest) - stretch(lowest));
  };
}

function errorsText(axisTitle, errors, total) {
  const percent = (100 * errors) / total;
  const digits = percent > 0 && percent < 0.005 ? percent.toPrecision(1) : percent.toFixed(2);
  return `${axisTitle.replace(" (%)", "")} ${digits}% (${errors.toLocaleString("en")} of ${total.toLocaleString("en")})`;
}

// Each is [x, y, a function that gives the text]. The steps are those of `count_steps` in svg_attributes.py.
function detReadings(curve, svg) {
  const steps = curve.dataset.steps.split(" ").map(Number);
  const accepted = [];
  let attacks = 0;
  let bonaFide = 0;
  for (let at = 0; at < steps.length; at += 2) {
    attacks += steps[at];
    bonaFide += steps[at + 1];
    accepted.push([attacks, bonaFide]);
  }
  const scale = scaleOf(curve);
  return accepted.map(([passed, admitted]) => [
    scale(passed / attacks),
    SIDE - scale(1 - admitted / bonaFide),
    () => `${errorsText(svg.dataset.x, passed, attacks)}\n${errorsText(svg.dataset.y, bonaFide - admitted, bonaFide)}`,
  ]);
}

const readingsByCurve = new WeakMap();

function readingsOf(curve, svg) {
  if (!readingsByCurve.has(curve)) {
    const listed = JSON.parse(curve.dataset.readings ?? "[]").map(([x, y, text]) => [x, y, () => text]);
    readingsByCurve.set(curve, curve.dataset.steps ? detReadings(curve, svg) : listed);
  }
  return readingsByCurve.get(curve);
}

function nearestReading(svg, event) {
  const pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  // A pixel may hold several points. Within a ring, the one that it marks is meant.
  for (const ring of svg.querySelectorAll(".pen circle:not(.pointed)")) {
    const [x, y, radius] = [ring.cx, ring.cy, ring.r].map((length) => length.baseVal.value);
    if (Math.hypot(x - pointer.x, y - pointer.y) <= radius) Object.assign(pointer, { x, y });
  }
  let nearest = null;
  for (const curve of svg.querySelectorAll("g.pen")) {
    for (const [x, y, text] of readingsOf(curve, svg)) {
      const distance = Math.hypot(x - pointer.x, y - pointer.y);
      if (distance < (nearest?.distance ?? REACH)) nearest = { distance, curve, x, y, text };
    }
  }
  return nearest;
}

const dot = document.createElementNS("http://www.w3.org/2000/svg", "circle");
dot.setAttribute("class", "pointed");
dot.setAttribute("r", 12);
const box = Object.assign(document.createElement("div"), { className: "reading screen-only", role: "tooltip" });

function showReading(event) {
  const svg = event.target.closest?.("figure svg[data-x]");
  const nearest = svg && nearestReading(svg, event);
  if (!nearest) {
    dot.remove();
    box.remove();
    return;
  }
  dot.setAttribute("cx", nearest.x);
  dot.setAttribute("cy", nearest.y);
  nearest.curve.append(dot);
  box.textContent = `${nearest.curve.querySelector("title").textContent}\n${nearest.text()}`;
  box.style.left = 0;
  document.body.append(box);
  const place = dot.getBoundingClientRect();
  const rightmost = document.documentElement.clientWidth - box.offsetWidth - 8;
  box.style.left = `${scrollX + Math.min(place.right + 8, rightmost)}px`;
  box.style.top = `${scrollY + place.top - box.offsetHeight - 8}px`;
}

document.addEventListener("pointermove", showReading);
document.addEventListener("pointerdown", showReading);

// A term gives its definition on hover too.
for (const link of document.querySelectorAll("a.term")) {
  link.title = document.querySelector(link.hash)?.nextElementSibling.textContent ?? "";
}
