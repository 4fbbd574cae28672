({
  // What tests ask of a page in the browser. Each function gives a list of faults.

  lowContrast() {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminances = new Map();
    const luminance = (colour) => {
      if (!luminances.has(colour)) {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
        const shares = [...canvas.getImageData(0, 0, 1, 1).data].map((level) => level / 255);
        const [red, green, blue] = shares.map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        luminances.set(colour, 0.2126 * red + 0.7152 * green + 0.0722 * blue);
      }
      return luminances.get(colour);
    };
    const behind = (element) => {
      const colour = getComputedStyle(element).backgroundColor;
      return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
    };

    const faults = new Set();
    for (const element of document.body.querySelectorAll(":not(script, title, option)")) {
      const style = getComputedStyle(element);
      const isCurve = element.matches(".pen > path");
      const hasText = [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
      if (!element.checkVisibility() || !(hasText || isCurve)) continue;
      const colour = isCurve ? style.stroke : element.matches("text") ? style.fill : style.color;
      const [darker, lighter] = [colour, behind(element)].map(luminance).sort((a, b) => a - b);
      if ((lighter + 0.05) / (darker + 0.05) < (isCurve ? 3 : 4.5) || style.opacity < 1) {
        faults.add(`${element.tagName}: ${colour} on ${behind(element)}`);
      }
    }
    return [...faults];
  },

  // With each table scrolled to its end, a row's name must be in view, opaque, on top all over, and cut no number.
  hiddenRowNames() {
    const faults = [];
    for (const box of document.querySelectorAll(".scroll")) {
      const name = box.querySelector("tbody th");
      if (!name?.checkVisibility()) continue;
      name.scrollIntoView({ block: "center" });
      box.scrollLeft = box.scrollWidth;
      const { left, right, top, bottom } = name.getBoundingClientRect();
      let isClear = getComputedStyle(name).backgroundColor.startsWith("rgb(") && right < (box.scrollLeft ? 240 : 390);
      for (const x of [left + 2, (left + right) / 2, right - 2]) {
        for (const y of [top + 12, bottom - 12]) isClear &&= name.contains(document.elementFromPoint(x, y));
      }
      const isCut = (cell) => cell.getBoundingClientRect().left < right - 2 && cell.getBoundingClientRect().right > right + 2;
      if (!isClear || [...name.parentElement.cells].some((cell) => cell.colSpan === 1 && isCut(cell))) faults.push(name.closest("table").ariaLabel);
    }
    return faults;
  },

  // The block in which a term first appears must link to its definition and follow the link with its meaning.
  unexplainedTerms() {
    const faults = [];
    for (const term of document.querySelectorAll("dt[data-pattern]")) {
      // In quotes, it is part of a user's name.
      const pattern = new RegExp(`(?<!")\\b${term.dataset.pattern}\\b`);
      const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
      while (!pattern.test(walker.nextNode().data) || walker.currentNode.parentElement.closest("script"));
      const place = walker.currentNode.parentElement;
      if (place === term) continue;
      const block = place.closest(".table, figure, .notes") ?? place.closest("p, li");
      const links = [...(block?.querySelectorAll(`a[href="#${term.id}"]`) ?? [])];
      if (!links.some((link) => /^( \(|: )/.test(link.nextSibling?.data))) faults.push(term.textContent);
    }
    return faults;
  },

  withoutAltText() {
    const pictures = [...document.querySelectorAll("img, svg:not([aria-hidden])")];
    return pictures.filter((picture) => !(picture.alt || picture.ariaLabel)).map((picture) => picture.outerHTML);
  },
})
