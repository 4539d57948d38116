// The text around the plot: metrics, the hint and the code snippet.

import { getElement, setText } from "./dom.js";
import { formatClassName, formatCount, roundToDigits } from "./format.js";
import { listClassEntries } from "./legend.js";
import { isCoincident } from "./points.js";

// Returns [title, value] for each metric. picture is null if there is no model.
export function listMetrics({ data, picture, isOneClass }) {
  const isRegression = data?.dataset.task === "regression";
  const metric = picture?.metric ?? (isRegression ? "R²" : isOneClass ? "inliers" : "accuracy");
  const formatNumber = (value) => (value == null ? "–" : String(roundToDigits(value, 3)));
  const formatScore = (score) => (score == null || metric === "R²" ? formatNumber(score) : `${(100 * score).toFixed(1)}%`);
  let geometry = [metric === "inliers" ? "Distance to origin" : "Margin width", picture?.width];
  if (picture?.problemCount > 1) geometry = ["Two-class fits", picture.problemCount];
  else if (metric === "R²") geometry = ["Tube's ε", picture?.epsilon];
  return [
    [`Training ${metric}`, formatScore(picture?.scores[0])],
    [`Test ${metric}`, formatScore(picture?.scores[1])],
    ["Support vectors", picture ? `${picture.support.length} of ${picture.trainCount}` : "–"],
    [geometry[0], formatNumber(geometry[1])],
  ];
}

export function showFitResult(scene) {
  const { picture } = scene;
  listMetrics(scene).forEach((texts, index) => {
    const { children } = getElement("metrics").children[index];
    texts.forEach((text, column) => setText(children[column], text));
  });
  setText(getElement("timing"), picture ? `fitted in ${roundToDigits(1000 * picture.seconds)} ms` : "");
  [...getElement("code").children].forEach((block, index) => setText(block, picture?.code[index] ?? ""));
}

function describeGroup({ slices, supportCount }, classNames) {
  const sentences = [false, true].flatMap((isTest) => {
    const splitSlices = slices.filter((slice) => slice.isTest === isTest).sort((a, b) => b.count - a.count);
    if (!splitSlices.length) return [];
    const total = formatCount(splitSlices.reduce((sum, { count }) => sum + count, 0), isTest ? "test point" : "training point");
    const counts = splitSlices.map(({ classIndex, count }) => `${classNames[classIndex]} (${count})`);
    return [classNames.length > 1 ? `${total}: ${counts.join(", ")}.` : `${total}.`];
  });
  return [...sentences, `${formatCount(supportCount, "support vector")}.`].join(" ");
}

function describePoint({ isSupport, role }, { settings, isOneClass }) {
  if (isSupport) return `${role}. A support vector: move it, and the model follows.`;
  const indirectEffect = settings.scaled ? "the scaling" : settings.model.startsWith("Approximate") ? "the landmarks" : "";
  const effect = indirectEffect ? `it acts only through ${indirectEffect}` : `nothing changes until it reaches the ${isOneClass ? "boundary" : "dashed line"}`;
  return `${role}. Not a support vector: ${effect}.`;
}

export function formatHint(scene, groups) {
  const { data, picture, selectedPoint } = scene;
  if (scene.isLifted) {
    const suffix = picture?.problemCount > 1 && picture.lift ? ` for ${formatClassName(data.dataset.classes[picture.lift.classIndex])}` : "";
    return `Each point is lifted to its score${suffix}. Here the boundary is a flat plane. Drag to turn it.`;
  }
  const group = selectedPoint && groups.find(({ point }) => isCoincident(point, selectedPoint));
  const annotation = picture?.annotations.get(selectedPoint);
  if (!group || (group.count === 1 && !annotation?.role)) return "Click to add a point, or drag one. Only the ringed points hold the boundary in place.";
  const classNames = listClassEntries(data.dataset.classes, scene.isOneClass).map(({ label }) => label);
  // Enough digits to resolve a thousandth of the axis, and never fewer than the integer part has.
  const coordinates = data.bounds.map(([min, max], axis) => +selectedPoint[axis].toFixed(Math.min(100, Math.max(0, Math.ceil(3 - Math.log10(max - min))))));
  const position = `(${coordinates.join(", ")})`;
  if (group.count > 1) return `${position}: ${describeGroup(group, classNames)}`;
  const prefix = classNames.length > 1 ? `${position}, ${classNames[group.slices[0].classIndex]}` : position;
  return `${prefix}, ${describePoint(annotation, scene)}`;
}
