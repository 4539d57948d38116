// A display list, which render.js draws on a canvas or as SVG. Coordinates are CSS pixels.
// A style has any of fill, stroke, width and dash. A color is #rrggbb or #rrggbbaa.

export const TEXT_COLOR = "#1b1f24";
export const MUTED_COLOR = "#57606a";
export const WHITE = "#ffffff";
export const FONT_FAMILY = "system-ui, sans-serif";

export const createPath = (lines, style) => ({ type: "path", lines, ...style });
export const createPolygon = (vertices, style) => createPath([vertices], { isClosed: true, ...style });
export const createCircle = (center, radius, style) => ({ type: "circle", center, radius, ...style });
export const createClipGroup = (box, children) => ({ type: "clip", box, children });
export const createImage = (image, box) => ({ type: "image", image, box }); // Canvas only.

export function createRectangle([x, y, width, height], style) {
  return createPolygon([[x, y], [x + width, y], [x + width, y + height], [x, y + height]], style);
}

// The text is vertically centered on position. A style may set size, fill, anchor, isVertical and hasHalo.
export function createText(text, position, style) {
  return { type: "text", text, position, size: 12, fill: TEXT_COLOR, anchor: "middle", ...style };
}

const measuringContext = new OffscreenCanvas(1, 1).getContext("2d");

export function measureText(text, size = 12) {
  measuringContext.font = `${size}px ${FONT_FAMILY}`;
  return measuringContext.measureText(text).width;
}

// Removes the middle, since similar names usually differ at one end.
export function truncateText(text, maxWidth, size = 12) {
  const characters = [...text];
  let result = text;
  for (let count = Math.min(150, characters.length >> 1); count > 0 && measureText(result, size) > maxWidth; count--) {
    result = `${characters.slice(0, count).join("")}…${characters.slice(-count).join("")}`;
  }
  return result;
}

// Breaks after spaces, and inside a word that is wider than maxWidth.
export function wrapText(text, maxWidth, size = 12) {
  const lines = [""];
  for (const word of text.split(/(?<=\s)/)) {
    for (const piece of measureText(word, size) > maxWidth ? word : [word]) {
      if (lines.at(-1) && measureText(lines.at(-1) + piece, size) > maxWidth) lines.push("");
      lines[lines.length - 1] += piece;
    }
  }
  return lines;
}
