// The two-dimensional plot. Lines arrive as axis fractions, and points in data units.

import { getClassColor } from "./config.js";
import { buildCountLabels, buildGroup, computeGroupRadius, isCoincident } from "./points.js";
import { MUTED_COLOR, TEXT_COLOR, createCircle, createClipGroup, createImage, createPath } from "./shapes.js";

export const BOUNDARY_STYLE = { stroke: TEXT_COLOR, width: 2.2 };
export const MARGIN_STYLE = { width: 1.5, dash: [6, 4] };
const HIGHLIGHT_COLOR = "#d55e00";

export function buildFlatPlot({ data, picture, previousBoundaries, cursor, selectedPoint }, frame, groups, markerRadius) {
  const buildLines = (lines, style) => createPath(lines.map((line) => line.map(frame.fractionToPixel)), style);
  const getCenter = (group) => frame.dataToPixel(group.point);
  const shapes = [];
  if (picture?.image) {
    shapes.push(createImage(picture.image, frame.box));
  } else if (picture?.bands) {
    shapes.push(...picture.bands.map(([fill, polygons]) => buildLines(polygons, { fill, isClosed: true })));
  } else if (picture) {
    const [lowerEdge, upperEdge] = picture.margins[0][1];
    shapes.push(buildLines([[...lowerEdge, ...upperEdge.toReversed()]], { fill: `${getClassColor(0)}24` }));
  }
  if (previousBoundaries) shapes.push(buildLines(previousBoundaries, { stroke: `${MUTED_COLOR}55`, width: 6 }));
  for (const [classIndex, lines] of picture?.margins ?? []) shapes.push(buildLines(lines, { stroke: getClassColor(classIndex), ...MARGIN_STYLE }));
  if (picture) shapes.push(buildLines(picture.boundaries, BOUNDARY_STYLE));
  for (const group of groups) shapes.push(...buildGroup(group, getCenter(group), markerRadius));
  shapes.push(...buildCountLabels(groups, getCenter, markerRadius));
  const selectedGroup = selectedPoint && groups.find((group) => isCoincident(group.point, selectedPoint));
  if (selectedGroup) {
    const radius = computeGroupRadius(selectedGroup, markerRadius) + 2 * markerRadius;
    shapes.push(createCircle(getCenter(selectedGroup), radius, { stroke: HIGHLIGHT_COLOR, width: 2 }));
  }
  if (cursor) {
    const [x, y] = frame.dataToPixel(cursor);
    shapes.push(createPath([[[x - 12, y], [x + 12, y]], [[x, y - 12], [x, y + 12]]], { stroke: HIGHLIGHT_COLOR, width: 1.5 }));
  }
  return [createClipGroup(frame.box, shapes), ...frame.buildAxes(data.axes)];
}
