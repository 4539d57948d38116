// The data with its score as a third axis. The score is w·φ(x) + b, so this is the only direction of the feature space
// that the model uses, and along it the boundary is a plane.

import { getClassColor } from "./config.js";
import { MARGIN_STYLE } from "./flat.js";
import { buildCountLabels, buildGroup } from "./points.js";
import { MUTED_COLOR, TEXT_COLOR, createPath, createText, measureText, truncateText } from "./shapes.js";

const UNIT_SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]];

export function buildLiftedPlot({ data, picture, camera }, frame, groups, markerRadius) {
  const { mesh, heights, classIndex, boundaries } = picture.lift;
  const [width, height] = frame.size;
  const hasMargins = picture.margins.length > 0;
  const magnitudes = heights.slice(0, picture.trainCount).map(Math.abs).sort((a, b) => a - b);
  const scoreScale = Math.max(1.1 * magnitudes[Math.floor(0.98 * (magnitudes.length - 1))], hasMargins ? 1.2 : 1e-300);
  const maxScore = 1.35 * scoreScale;
  const zoom = 0.39 * height;

  // Returns pixel coordinates and depth. At progress 0 the view is from above, like the flat plot.
  const azimuth = camera.progress * camera.azimuth;
  const elevation = Math.PI / 2 + camera.progress * (camera.elevation - Math.PI / 2);
  function projectPoint([u, v, score = 0]) {
    const x = (u - 0.5) * 2.5;
    const y = (v - 0.5) * 1.87;
    const z = (0.66 * camera.progress * Math.max(-maxScore, Math.min(maxScore, score))) / scoreScale;
    const horizontal = x * Math.cos(azimuth) - y * Math.sin(azimuth);
    const depth = x * Math.sin(azimuth) + y * Math.cos(azimuth);
    return [width / 2 + zoom * horizontal, height / 2 - zoom * (depth * Math.sin(elevation) + z * Math.cos(elevation)), depth];
  }
  const getPixel = (point) => projectPoint(point).slice(0, 2);
  const getDepth = (point) => projectPoint(point)[2];
  const buildLines = (lines, style) => createPath(lines.map((line) => line.map(getPixel)), style);

  const rows = mesh.map((row, j) => row.map((score, i) => [i / (row.length - 1), j / (mesh.length - 1), score]));
  const columns = rows[0].map((_, i) => rows.map((row) => row[i]));
  const segments = [...rows, ...columns].flatMap((line) => line.slice(1).map((end, index) => [line[index], end]));
  const negativeColor = picture.problemCount > 1 ? MUTED_COLOR : getClassColor(picture.margins.find(([index]) => index !== classIndex)?.[0] ?? 1);
  const liftedGroups = groups
    .map((group) => ({ ...group, position: [...frame.dataToFraction(group.point), picture.annotations.get(group.point)?.height ?? 0] }))
    .sort((a, b) => getDepth(b.position) - getDepth(a.position));

  function buildHalfSpace(sign) {
    const color = sign > 0 ? getClassColor(classIndex) : negativeColor;
    const visibleSegments = segments.filter(([a, b]) => sign * (a[2] + b[2]) > 0 && Math.max(Math.abs(a[2]), Math.abs(b[2])) < maxScore);
    const marginPlanes = hasMargins ? [UNIT_SQUARE.map((corner) => [...corner, sign])] : [];
    return [
      buildLines(visibleSegments, { stroke: `${color}50`, width: 0.8 }),
      buildLines(marginPlanes, { ...MARGIN_STYLE, stroke: `${color}b0`, width: 1.1 }),
      ...liftedGroups.filter(({ position }) => position[2] > 0 === sign > 0).flatMap((group) => buildGroup(group, getPixel(group.position), markerRadius)),
    ];
  }

  function buildLabel(text, [x, y]) {
    const label = truncateText(text, width / 2);
    const halfWidth = measureText(label) / 2;
    return createText(label, [Math.max(halfWidth, Math.min(width - halfWidth, x)), Math.min(y, height - 8)], { hasHalo: true });
  }
  const selectNearer = (a, b) => (getDepth(a) < getDepth(b) ? a : b);
  const leftCorner = UNIT_SQUARE.reduce((a, b) => (getPixel(a)[0] < getPixel(b)[0] ? a : b));
  const scoreLabels = (hasMargins && scoreScale < 8 ? [-1, 0, 1] : [0]).map((score) => {
    const [x, y] = getPixel([...leftCorner, score]);
    return buildLabel(["−1", "0", "+1"][score + 1], [x - 14, y]);
  });

  return [
    ...buildHalfSpace(-1),
    buildLines([UNIT_SQUARE], { fill: "#8c959f48", stroke: MUTED_COLOR, width: 1.2 }),
    buildLines(boundaries, { stroke: TEXT_COLOR, width: 1.6 }),
    ...buildHalfSpace(1),
    ...buildCountLabels(liftedGroups, (group) => getPixel(group.position), markerRadius),
    buildLabel(data.axes[0], getPixel(selectNearer([0.8, -0.14], [0.8, 1.14]))),
    buildLabel(data.axes[1], getPixel(selectNearer([-0.06, 0.25], [1.06, 0.25]))),
    ...scoreLabels,
  ];
}
