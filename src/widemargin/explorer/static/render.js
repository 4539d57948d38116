// Draw a display list on a canvas, or convert it to SVG.

import { FONT_FAMILY, WHITE } from "./shapes.js";

const BASELINE_OFFSET = 0.35; // In em. Many SVG editors ignore dominant-baseline.
const HALO_WIDTH = 3;

function paintPath(context, { fill, stroke, width = 1, dash = [] }) {
  if (fill) Object.assign(context, { fillStyle: fill }).fill("evenodd");
  if (!stroke) return;
  context.setLineDash(dash);
  Object.assign(context, { strokeStyle: stroke, lineWidth: width }).stroke();
}

const CANVAS_RENDERERS = {
  path(context, shape) {
    context.beginPath();
    for (const line of shape.lines) {
      line.forEach(([x, y], index) => (index ? context.lineTo(x, y) : context.moveTo(x, y)));
      if (shape.isClosed) context.closePath();
    }
    paintPath(context, shape);
  },
  circle(context, shape) {
    context.beginPath();
    context.arc(...shape.center, shape.radius, 0, 2 * Math.PI);
    paintPath(context, shape);
  },
  text(context, { text, position, size, fill, anchor, isVertical, hasHalo }) {
    context.save();
    context.translate(...position);
    if (isVertical) context.rotate(-Math.PI / 2);
    context.setLineDash([]);
    const textAlign = anchor === "middle" ? "center" : anchor;
    Object.assign(context, { font: `${size}px ${FONT_FAMILY}`, textAlign, fillStyle: fill, strokeStyle: WHITE, lineWidth: HALO_WIDTH });
    if (hasHalo) context.strokeText(text, 0, BASELINE_OFFSET * size);
    context.fillText(text, 0, BASELINE_OFFSET * size);
    context.restore();
  },
  image(context, { image, box }) {
    // The outer pixels are centered on the box's edges.
    context.drawImage(image, 0.5, 0.5, image.width - 1, image.height - 1, ...box);
  },
  clip(context, { box, children }) {
    context.save();
    context.beginPath();
    context.rect(...box);
    context.clip();
    drawShapes(context, children);
    context.restore();
  },
};

function drawShapes(context, shapes) {
  for (const shape of shapes) CANVAS_RENDERERS[shape.type](context, shape);
}

export function renderCanvas(canvas, shapes, size, pixelRatio) {
  const [width, height] = size.map((length) => Math.round(length * pixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = Object.assign(canvas.getContext("2d"), { lineJoin: "round" });
  context.setTransform(pixelRatio, 0, 0, pixelRatio, 0, 0);
  context.clearRect(0, 0, ...size);
  drawShapes(context, shapes);
}

const roundCoordinate = (value) => +value.toFixed(2);

function createSvgElement(tag, attributes, children = []) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, typeof value === "number" ? roundCoordinate(value) : value);
  }
  for (const child of children) element.append(child);
  return element;
}

// SVG 1.1 has no alpha channel in colors.
function getPaintAttributes({ fill = "none", stroke, width, dash }) {
  const getOpacity = (color) => (color?.length === 9 ? parseInt(color.slice(7), 16) / 255 : undefined);
  return {
    "fill": fill.slice(0, 7),
    "fill-opacity": getOpacity(fill),
    "stroke": stroke?.slice(0, 7),
    "stroke-opacity": getOpacity(stroke),
    "stroke-width": width,
    "stroke-dasharray": dash?.join(" "),
  };
}

const SVG_RENDERERS = {
  path(shape) {
    const formatLine = (line) => `M${line.map(([x, y]) => `${roundCoordinate(x)} ${roundCoordinate(y)}`).join("L")}${shape.isClosed ? "Z" : ""}`;
    return createSvgElement("path", { d: shape.lines.map(formatLine).join(""), ...getPaintAttributes(shape) });
  },
  circle(shape) {
    return createSvgElement("circle", { cx: shape.center[0], cy: shape.center[1], r: shape.radius, ...getPaintAttributes(shape) });
  },
  text({ text, position: [x, y], size, fill, anchor, isVertical, hasHalo }) {
    const halo = hasHalo && { "stroke": WHITE, "stroke-width": HALO_WIDTH, "paint-order": "stroke" };
    const transform = isVertical ? `rotate(-90 ${x} ${y})` : undefined;
    const attributes = { x, "y": y + BASELINE_OFFSET * size, "font-size": size, "text-anchor": anchor, fill, transform, ...halo };
    // XML cannot represent these characters, even escaped.
    const element = createSvgElement("text", attributes, [text.toWellFormed().replace(/[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g, "\ufffd")]);
    element.setAttributeNS("http://www.w3.org/XML/1998/namespace", "xml:space", "preserve");
    return element;
  },
  clip({ box: [x, y, width, height], children }) {
    const clipPath = createSvgElement("clipPath", { id: "plot-area" }, [createSvgElement("rect", { x, y, width, height })]);
    return createSvgElement("g", {}, [clipPath, createSvgElement("g", { "clip-path": "url(#plot-area)" }, convertShapes(children))]);
  },
};

const convertShapes = (shapes) => shapes.map((shape) => SVG_RENDERERS[shape.type](shape));

export function renderSvg(shapes, [width, height]) {
  const defaults = { "font-family": FONT_FAMILY, "stroke-linejoin": "round", "fill-rule": "evenodd" };
  return createSvgElement("svg", { width, height, viewBox: `0 0 ${width} ${height}`, ...defaults }, convertShapes(shapes));
}
