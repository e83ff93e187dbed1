// Draws the charts, shows their values under the pointer, and exports them.

const pageData = JSON.parse(document.getElementById("data").textContent);
const tooltip = document.getElementById("tooltip");
const crosshair = document.getElementById("crosshair");

// How near, in pixels, the pointer must be to a point. Readouts take precedence when further away.
const POINT_RADIUS = { withReadouts: 7, withoutReadouts: 30 };
const PNG_SCALE = 2;

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function findMinimum(items, getKey) {
  return items.reduce((best, item) => (getKey(item) < getKey(best) ? item : best), items[0]);
}

/** Show `rows` of [label, text] near (x, y), above a finger and inside the viewport. */
function showTooltip({ title = "", rows, colors = new Map() }, x, y) {
  const body = rows.map(([label, text]) => {
    const swatch = createElement("i", { hidden: !colors.has(label) });
    swatch.style.background = colors.get(label);
    return createElement("p", {}, createElement("span", {}, swatch, label), createElement("b", {}, text));
  });
  tooltip.replaceChildren(createElement("strong", {}, title), ...body);
  tooltip.hidden = false;
  const { width, height } = tooltip.getBoundingClientRect();
  const left = Math.max(Math.min(x - width / 2, document.documentElement.clientWidth - width - 4), 4);
  const top = y - height - 20 > 0 ? y - height - 20 : y + 28;
  tooltip.style.translate = `${left}px ${top}px`;
}

function hideTooltip() {
  tooltip.hidden = crosshair.hidden = true;
}

/** Return the line of `readout` across the plot, as a rectangle in viewport coordinates. */
function locateReadout(view, { channel, position }) {
  const matrix = view.container().querySelector(".root > g").getScreenCTM();
  const offset = view.scale(channel)(position);
  const corners = channel === "x" ? [[offset, 0], [offset, view.height()]] : [[0, offset], [view.width(), offset]];
  const [start, end] = corners.map(([x, y]) => new DOMPoint(x, y).matrixTransform(matrix));
  return new DOMRect(start.x, start.y, end.x - start.x, end.y - start.y);
}

function showReadout(view, readout, x, y) {
  const line = locateReadout(view, readout);
  const scale = view.scale("color");
  const colors = new Map(scale.domain().map((series) => [series, scale(series)]));
  showTooltip({ ...readout, colors }, x ?? line.x, y ?? line.y);
  Object.assign(crosshair.style, {
    translate: `${line.x}px ${line.y}px`,
    width: `${line.width || 1}px`,
    height: `${line.height || 1}px`,
  });
  crosshair.hidden = false;
}

/** Return the element of the nearest point that has a tooltip, if it is within `radius`. */
function findNearestPoint(view, x, y, radius) {
  const measureDistance = (element) => {
    const box = element.getBoundingClientRect();
    return Math.hypot(box.x + box.width / 2 - x, box.y + box.height / 2 - y);
  };
  const points = [...view.container().querySelectorAll(".mark-symbol path")];
  const nearest = findMinimum(points.filter((point) => point.__data__.tooltip), measureDistance);
  return nearest && measureDistance(nearest) <= radius ? nearest : undefined;
}

function showValuesAtPointer(view, readouts, { clientX: x, clientY: y, target }) {
  hideTooltip();
  const radius = readouts.length ? POINT_RADIUS.withReadouts : POINT_RADIUS.withoutReadouts;
  const fields = (findNearestPoint(view, x, y, radius) ?? target).__data__?.tooltip;
  if (fields) {
    showTooltip({ rows: Object.entries(fields).filter(([, text]) => text) }, x, y);
  } else if (readouts.length) {
    const measureDistance = (readout) => {
      const line = locateReadout(view, readout);
      return Math.abs(readout.channel === "x" ? line.x - x : line.y - y);
    };
    showReadout(view, findMinimum(readouts, measureDistance), x, y);
  }
}

function enableArrowKeys(view, readouts) {
  let index = -1;
  view.container().tabIndex = 0;
  view.container().addEventListener("keydown", ({ key }) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[key];
    if (!step) return hideTooltip();
    index = Math.min(Math.max(index + step, 0), readouts.length - 1);
    showReadout(view, readouts[index]);
  });
}

async function drawChart(element, spec, readouts = []) {
  // With `ast`, Vega interprets its expressions, so the security policy need not allow `eval`.
  const options = { config: pageData.config, actions: false, renderer: "svg", ast: true, tooltip() {} };
  const { view } = await vegaEmbed(element, spec, options);
  for (const type of ["pointermove", "pointerdown"]) {
    element.addEventListener(type, (event) => showValuesAtPointer(view, readouts, event));
  }
  // A finger leaves as soon as it is lifted, so its tooltip stays until the next tap or scroll.
  element.addEventListener("pointerleave", ({ pointerType }) => pointerType !== "touch" && hideTooltip());
  if (readouts.length) enableArrowKeys(view, readouts);
  return view;
}

/** Return the embedded file that was written to figures/, which is compressed and in Base64. */
async function decodeFile(encoded, type) {
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream, { headers: { "content-type": type } }).blob();
}

async function rasterizeSvg(svg) {
  const image = createElement("img", { src: `data:image/svg+xml,${encodeURIComponent(await svg.text())}` });
  await image.decode();
  const canvas = createElement("canvas", { width: PNG_SCALE * image.width, height: PNG_SCALE * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

async function downloadFigure(name, format) {
  const { svg, pdf } = pageData.figures[name].files;
  let file = await (format === "pdf" ? decodeFile(pdf, "application/pdf") : decodeFile(svg, "image/svg+xml"));
  if (format === "png") file = await rasterizeSvg(file);
  createElement("a", { href: URL.createObjectURL(file), download: `${name}.${format}` }).click();
}

async function drawFigure(figure) {
  const { name } = figure.dataset;
  const views = new Map();
  for (const [index, element] of figure.querySelectorAll(".chart").entries()) {
    const { spec, readouts } = pageData.figures[name].panels[index];
    views.set(element, await drawChart(element, spec, readouts));
  }
  for (const button of figure.querySelectorAll(".downloads button")) {
    button.addEventListener("click", () => downloadFigure(name, button.value));
  }
  for (const legend of figure.querySelectorAll(".legend")) {
    legend.addEventListener("click", ({ target }) => {
      const button = target.closest("button");
      if (!button) return;
      const selected = button.ariaPressed === "true" ? null : button;
      for (const other of legend.querySelectorAll("button")) other.ariaPressed = other === selected;
      for (const element of legend.parentElement.querySelectorAll(".chart")) {
        views.get(element).signal("selectedSeries", selected?.value ?? null).runAsync();
      }
    });
  }
}

async function drawFigures() {
  addEventListener("pointerdown", hideTooltip, { capture: true });
  addEventListener("scroll", hideTooltip);
  for (const figure of document.querySelectorAll("figure")) await drawFigure(figure);
}
