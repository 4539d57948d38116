// Legend entries: { label, buildIcon(center) }.

import { createElement, getElement } from "./dom.js";
import { BOUNDARY_STYLE, MARGIN_STYLE } from "./flat.js";
import { formatClassName } from "./format.js";
import { buildMarker, buildPie, buildSupportRing } from "./points.js";
import { renderSvg } from "./render.js";
import { MUTED_COLOR, createPath } from "./shapes.js";

export const ICON_SIZE = 18;

const createMarkerEntry = (label, classIndex, isTest = false) => ({ label, buildIcon: (center) => [buildMarker(center, 5.5, classIndex, isTest)] });
const createLineEntry = (label, style) => ({ label, buildIcon: ([x, y]) => [createPath([[[x - 8, y], [x + 8, y]]], style)] });

export function listClassEntries(classes, isOneClass) {
  return (isOneClass ? ["inlier", "outlier"] : classes.map(formatClassName)).map((label, index) => createMarkerEntry(label, index));
}

export function listSymbolEntries({ data, isOneClass, showsTest }, groups) {
  const { task, classes } = data.dataset;
  const isRegression = task === "regression";
  const entries = [createLineEntry(isRegression ? "prediction" : "boundary", BOUNDARY_STYLE)];
  if (!isOneClass) entries.push(createLineEntry(isRegression ? "tube" : "margin", { ...MARGIN_STYLE, stroke: MUTED_COLOR }));
  entries.push({ label: "support vector", buildIcon: (center) => [buildSupportRing(center, 7)] });
  if (showsTest) entries.push(createMarkerEntry("test point", 0, true));
  if (groups.some(({ count }) => count > 1)) {
    const slices = [{ classIndex: 0, count: 2 }, { classIndex: +(classes.length > 1 && !isOneClass), count: 1 }];
    const label = `coincident points, with their count${showsTest ? " (pale: test)" : ""}`;
    entries.push({ label, buildIcon: (center) => buildPie(center, 7.5, slices) });
  }
  return entries;
}

export function createEntryElements({ label, buildIcon }) {
  const icon = renderSvg(buildIcon([ICON_SIZE / 2, ICON_SIZE / 2]), [ICON_SIZE, ICON_SIZE]);
  icon.setAttribute("aria-hidden", "true");
  return [icon, createElement("span", {}, label)];
}

// The tool buttons are the legend for classes, except for a one-class model, which ignores them.
export function showLegend(scene, groups) {
  const list = getElement("legend");
  const entries = [...(scene.isOneClass ? listClassEntries([], true) : []), ...listSymbolEntries(scene, groups)];
  if (list.textContent === entries.map(({ label }) => label).join("")) return;
  list.replaceChildren(...entries.map((entry) => createElement("li", {}, ...createEntryElements(entry))));
}
