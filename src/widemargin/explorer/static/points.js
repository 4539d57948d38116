// Markers for points. Coincident points form one group, drawn with its count and class proportions.

import { getClassColor } from "./config.js";
import { TEXT_COLOR, WHITE, createCircle, createPolygon, createText, measureText } from "./shapes.js";

const COUNT_FONT_SIZE = 10;

const polarToCartesian = (radius, turns) => [radius * Math.cos(2 * Math.PI * turns), radius * Math.sin(2 * Math.PI * turns)];

function computePolygon(vertexCount, turns) {
  return Array.from({ length: vertexCount }, (_, index) => polarToCartesian(1 + 1 / vertexCount, turns + index / vertexCount));
}

function computeCross(turns) {
  const armVertices = [[1.3, -0.05], [1.3, 0.05], [0.58, 0.125]];
  return [0, 0.25, 0.5, 0.75].flatMap((arm) => armVertices.map(([radius, offset]) => polarToCartesian(radius, turns + arm + offset)));
}

// The markers of widemargin.plot, in its order. The first is a circle.
const MARKER_VERTICES = [null, computePolygon(4, 0.125), computePolygon(3, 0.75), computePolygon(4, 0), computePolygon(3, 0.25), computeCross(0), computeCross(0.125)];

const transformVertices = (vertices, [x, y], scale) => vertices.map(([u, v]) => [x + scale * u, y + scale * v]);

function getMarkerStyle(classIndex, isTest) {
  const color = getClassColor(classIndex);
  return isTest ? { fill: WHITE, stroke: color, width: 1.4 } : { fill: color, stroke: WHITE, width: 0.7 };
}

export function buildMarker(center, radius, classIndex, isTest = false) {
  const vertices = MARKER_VERTICES[classIndex % MARKER_VERTICES.length];
  const style = getMarkerStyle(classIndex, isTest);
  const scale = isTest ? 0.8 * radius : radius;
  return vertices ? createPolygon(transformVertices(vertices, center, scale), style) : createCircle(center, scale, style);
}

export const buildSupportRing = (center, radius) => createCircle(center, radius, { stroke: TEXT_COLOR, width: 1.1 });

// Training slices are solid and test slices pale. A lone point among hundreds still gets a visible slice.
export function buildPie(center, radius, slices) {
  const pointCount = slices.reduce((sum, { count }) => sum + count, 0);
  const weights = slices.map(({ count }) => Math.max(count / pointCount, 0.04));
  const totalWeight = weights.reduce((sum, weight) => sum + weight);
  let startTurns = -0.25;
  const sectors = slices.map(({ classIndex, isTest }, index) => {
    const turns = weights[index] / totalWeight;
    const segmentCount = Math.ceil(32 * turns);
    const arc = Array.from({ length: segmentCount + 1 }, (_, step) => polarToCartesian(1, startTurns + (turns * step) / segmentCount));
    startTurns += turns;
    return createPolygon(transformVertices([[0, 0], ...arc], center, radius), { fill: getClassColor(classIndex) + (isTest ? "66" : "") });
  });
  return [createCircle(center, radius + 0.7, { fill: WHITE }), ...sectors];
}

// Returns a group for each distinct position: { point, count, supportCount, slices: [{ classIndex, isTest, count }] }.
// For a one-class model, class index 0 is an inlier and 1 an outlier.
export function groupPoints({ data, points, picture, isOneClass, showsTest }) {
  const groups = new Map();
  for (const [isTest, splitPoints] of [[false, points], [true, showsTest ? data.test : []]]) {
    for (const point of splitPoints) {
      const annotation = picture?.annotations.get(point);
      const classIndex = isOneClass ? +Boolean(annotation?.isOutlier) : point[2];
      const key = `${point[0]},${point[1]}`;
      if (!groups.has(key)) groups.set(key, { point, count: 0, supportCount: 0, slices: [] });
      const group = groups.get(key);
      const slice = group.slices.find((other) => other.classIndex === classIndex && other.isTest === isTest);
      if (slice) slice.count++;
      else group.slices.push({ classIndex, isTest, count: 1 });
      group.count++;
      if (annotation?.isSupport) group.supportCount++;
    }
  }
  for (const { slices } of groups.values()) slices.sort((a, b) => a.classIndex - b.classIndex);
  // Later groups are drawn on top: test points first, and large groups under small ones.
  const isTestOnly = (group) => group.slices.every((slice) => slice.isTest);
  return [...groups.values()].sort((a, b) => isTestOnly(b) - isTestOnly(a) || b.count - a.count);
}

export const isCoincident = (a, b) => a[0] === b[0] && a[1] === b[1];

export const computeMarkerRadius = (plotWidth, pointCount) => Math.max(2.4, Math.min(5, (plotWidth / 55) * pointCount ** -0.22));

export const computeGroupRadius = ({ count }, markerRadius) => markerRadius * (1 + 0.3 * Math.log2(count));

const computeOuterRadius = (group, markerRadius) => computeGroupRadius(group, markerRadius) + (group.supportCount ? 0.9 : 0.3) * markerRadius;

export function buildGroup(group, center, markerRadius) {
  const { slices } = group;
  const radius = computeGroupRadius(group, markerRadius);
  const shapes = slices.length > 1 ? buildPie(center, radius, slices) : [buildMarker(center, radius, slices[0].classIndex, slices[0].isTest)];
  if (group.supportCount) shapes.push(buildSupportRing(center, computeOuterRadius(group, markerRadius)));
  return shapes;
}

// Largest count first. A label that would overlap another is omitted; the hint gives every group's count.
export function buildCountLabels(groups, getCenter, markerRadius) {
  const labels = [];
  for (const group of groups.filter(({ count }) => count > 1).sort((a, b) => b.count - a.count)) {
    const text = String(group.count);
    const halfWidth = measureText(text, COUNT_FONT_SIZE) / 2 + 1;
    const offset = 0.75 * computeOuterRadius(group, markerRadius);
    const center = getCenter(group);
    const [x, y] = [center[0] + offset + halfWidth, center[1] - offset - 2];
    const overlaps = labels.some((other) => Math.abs(other.x - x) < other.halfWidth + halfWidth && Math.abs(other.y - y) < COUNT_FONT_SIZE);
    if (!overlaps) labels.push({ text, x, y, halfWidth });
  }
  return labels.map(({ text, x, y }) => createText(text, [x, y], { size: COUNT_FONT_SIZE, hasHalo: true }));
}
