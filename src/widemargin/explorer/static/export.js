// Save the plot, with a caption and a legend, as PNG or SVG.

import { postMessage } from "./api.js";
import { createElement } from "./dom.js";
import { ICON_SIZE, listClassEntries, listSymbolEntries } from "./legend.js";
import { buildPlot, decodePicture } from "./plot.js";
import { groupPoints } from "./points.js";
import { listMetrics } from "./readouts.js";
import { renderCanvas, renderSvg } from "./render.js";
import { MUTED_COLOR, WHITE, createRectangle, createText, measureText, wrapText } from "./shapes.js";

const PLOT_SIZE = [800, 600];
const PNG_PIXEL_RATIO = 2;
const PADDING = 10;
const LINE_HEIGHT = 18;
const FONT_SIZE = 13;

// Lays out the legend entries in rows below the plot, then the captions. Returns the shapes and the total height.
function layOutFooter(entries, captions) {
  const maxWidth = PLOT_SIZE[0] - 2 * PADDING;
  const textOffset = ICON_SIZE + 4;
  const shapes = [];
  let x = 0;
  let y = PLOT_SIZE[1] + LINE_HEIGHT;
  function addLines(lines, left, style) {
    y -= LINE_HEIGHT;
    for (const line of lines) shapes.push(createText(line, [PADDING + left, (y += LINE_HEIGHT)], { size: FONT_SIZE, anchor: "start", ...style }));
  }
  for (const { label, buildIcon } of entries) {
    const width = textOffset + measureText(label, FONT_SIZE);
    if (x && x + width > maxWidth) {
      x = 0;
      y += LINE_HEIGHT;
    }
    shapes.push(...buildIcon([PADDING + x + ICON_SIZE / 2, y]));
    addLines(wrapText(label, maxWidth - textOffset, FONT_SIZE), x + textOffset);
    x += width + 18;
  }
  y += 6;
  for (const caption of captions) {
    y += LINE_HEIGHT;
    addLines(wrapText(caption, maxWidth, FONT_SIZE), 0, { fill: MUTED_COLOR });
  }
  return { shapes, height: y + LINE_HEIGHT };
}

function encodeImage(format, shapes, size) {
  if (format === "svg") return new Blob([new XMLSerializer().serializeToString(renderSvg(shapes, size))], { type: "image/svg+xml" });
  const canvas = new OffscreenCanvas(1, 1);
  renderCanvas(canvas, shapes, size, PNG_PIXEL_RATIO);
  return canvas.convertToBlob({ type: "image/png" });
}

// The file has its own fit: SVG needs vector shading, and the picture on screen may lag behind the controls.
export async function savePicture(format, scene, request) {
  const snapshot = { ...scene, camera: { ...scene.camera, progress: 1 }, selectedPoint: null, cursor: null, previousBoundaries: null };
  const response = await postMessage("fit", { ...request, clientId: crypto.randomUUID(), serial: 0, useVectorShading: format === "svg" });
  if (response.error) throw new Error(response.error);
  snapshot.picture = decodePicture(response, request);
  const groups = groupPoints(snapshot);
  const entries = [...listClassEntries(request.classes, snapshot.isOneClass), ...listSymbolEntries(snapshot, groups)];
  const metrics = listMetrics(snapshot).map(([title, value]) => `${title}: ${value}`).join("   ");
  const footer = layOutFooter(entries, [response.model, metrics, ...response.notes]);
  const size = [PLOT_SIZE[0], footer.height];
  const shapes = [createRectangle([0, 0, ...size], { fill: WHITE }), ...buildPlot(snapshot, groups, PLOT_SIZE), ...footer.shapes];
  const href = URL.createObjectURL(await encodeImage(format, shapes, size));
  createElement("a", { href, download: `widemargin-${request.settings.model}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000); // The download reads it asynchronously.
}
