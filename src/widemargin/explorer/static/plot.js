// From a fit response to a display list, for the page and for saved files.

import { buildFlatPlot } from "./flat.js";
import { Frame } from "./frame.js";
import { buildLiftedPlot } from "./lifted.js";
import { computeMarkerRadius } from "./points.js";

function decodeShading([width, height, base64]) {
  const bytes = atob(base64);
  const pixels = new ImageData(width, height);
  for (let index = 0; index < bytes.length; index++) pixels.data[index] = bytes.charCodeAt(index);
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

// Annotations are keyed by point identity, so they stay valid when points are added or deleted during a fit.
export function decodePicture(response, { train, test }) {
  const supportIndices = new Set(response.support);
  const annotations = new Map([...train, ...test].map((point, index) => [point, {
    isSupport: supportIndices.has(index),
    role: response.roles[index],
    isOutlier: response.outliers?.[index],
    height: response.lift?.heights[index],
  }]));
  return { ...response, annotations, trainCount: train.length, image: response.shading && decodeShading(response.shading) };
}

export const isDrawnLifted = (scene) => Boolean(scene.isLifted && scene.picture?.lift);

export function buildPlot(scene, groups, size) {
  const buildShapes = isDrawnLifted(scene) ? buildLiftedPlot : buildFlatPlot;
  return buildShapes(scene, new Frame(size, scene.data.bounds), groups, computeMarkerRadius(size[0], scene.points.length));
}
