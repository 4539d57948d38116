// The page's state is the controls plus editedPoints. Every action changes those and calls synchronizeScene,
// which loads the sample if necessary, refits and redraws.

import { FitScheduler, postMessage } from "./api.js";
import * as controls from "./controls.js";
import { getElement, setText, showNotice } from "./dom.js";
import { clearSelection, enableEditing } from "./editing.js";
import { savePicture } from "./export.js";
import { UndoHistory } from "./history.js";
import { showLegend } from "./legend.js";
import { buildPlot, decodePicture, isDrawnLifted } from "./plot.js";
import { groupPoints } from "./points.js";
import { formatHint, showFitResult } from "./readouts.js";
import { renderCanvas } from "./render.js";

const DRAWN_PROPERTIES = ["data", "points", "picture", "isLifted", "showsTest", "isOneClass"];
const canvas = getElement("plot");
// What is drawn. It lags behind the controls only while a request is in flight.
const scene = { data: null, points: [], picture: null, camera: { azimuth: 0.45, elevation: 0.3, progress: 0 } };
const undoHistory = new UndoHistory();
const scheduler = new FitScheduler({
  onResponse: handleFitResponse,
  onSlowFit: (isCompiling) => showNotice(isCompiling ? "Compiling the engine for this machine. That takes some seconds, and the result is kept for next time." : "Fitting…"),
});
let editedPoints = null; // null while the sample is unedited.
let wereEditsReplaced = false;
let pendingLoad = null; // { sourceKey, deferredActions }
let isDrawScheduled = false;
let drawnScene = {};

const getSourceKey = () => JSON.stringify(controls.getSource());

function drawScene() {
  isDrawScheduled = false;
  drawnScene = { ...scene };
  const size = [canvas.clientWidth, canvas.clientHeight];
  if (!scene.data) return renderCanvas(canvas, [], size, devicePixelRatio);
  const { camera } = scene;
  const progressStep = matchMedia("(prefers-reduced-motion)").matches ? 1 : 0.03;
  camera.progress = isDrawnLifted(scene) ? Math.min(1, camera.progress + progressStep) : 0;
  if (camera.progress % 1) scheduleDraw();
  const groups = groupPoints(scene);
  renderCanvas(canvas, buildPlot(scene, groups, size), size, devicePixelRatio);
  showLegend(scene, groups);
  setText(getElement("hint"), formatHint(scene, groups));
}

function scheduleDraw() {
  if (!isDrawScheduled) requestAnimationFrame(drawScene);
  isDrawScheduled = true;
}

function updateStatus() {
  const { lift, test } = controls.readView();
  Object.assign(scene, { isLifted: lift, showsTest: test });
  const isEnabled = {
    "undo": undoHistory.canUndo,
    "redo": undoHistory.canRedo,
    "reset-points": editedPoints,
    "save-png": scene.picture,
    "save-svg": scene.picture,
    "copy": scene.picture,
  };
  for (const [id, value] of Object.entries(isEnabled)) getElement(id).disabled = !value;
  const notes = [scene.data?.note, wereEditsReplaced && "A new sample replaced your edits. Undo restores them."];
  setText(getElement("note"), notes.filter(Boolean).join(" "));
  document.body.dataset.busy = Boolean(pendingLoad) || scheduler.isBusy;
  // Redrawing an unchanged scene would delay the fit that a slider has just requested.
  if (DRAWN_PROPERTIES.some((name) => scene[name] !== drawnScene[name])) scheduleDraw();
}

function setPicture(picture) {
  scene.picture = picture;
  showFitResult(scene);
}

function buildFitRequest() {
  const { test, axes, bounds, dataset, source } = scene.data;
  return {
    train: scene.points, test, axes, bounds,
    classes: dataset.classes,
    source: editedPoints || controls.isFileSelected() ? null : source,
    settings: controls.getSettings(),
    liftedClass: controls.readView().lift ? +controls.getTool() || 0 : null,
  };
}

function handleFitResponse(response, request) {
  const isSuperseded = scheduler.isBusy || pendingLoad;
  // An intermediate picture of the same sample is worth showing during a drag. An intermediate error is not.
  if (request.test === scene.data?.test && !response.stale && !(response.error && isSuperseded)) {
    setPicture(response.error ? null : decodePicture(response, request));
    showNotice(response.error ? (!editedPoints && scene.data.warning) || response.error : response.notes.join(" "), true);
    const wasLifted = scene.isLifted;
    controls.setLiftEnabled(!response.error);
    if (wasLifted && response.error) saveSnapshot();
    canvas.dispatchEvent(new CustomEvent("fitted"));
  }
  updateStatus();
}

// While only the noise changes, the previous picture stays until the next arrives, so that nothing flickers.
function retainPicture(previous, data) {
  const formatWithoutNoise = (source) => JSON.stringify({ ...source, noise: null });
  if (!scene.picture || !previous || !data || formatWithoutNoise(previous.source) !== formatWithoutNoise(data.source)) return null;
  const previousPoints = [...previous.train, ...previous.test];
  const annotations = [...data.train, ...data.test].map((point, index) => [point, scene.picture.annotations.get(previousPoints[index])]);
  return { ...scene.picture, annotations: new Map(annotations) };
}

async function loadSample(sourceKey) {
  const load = { sourceKey, deferredActions: [] };
  const identity = { sourceKey, source: controls.getSource(), dataset: controls.getDataset() };
  pendingLoad = load;
  const response = await postMessage("data", identity.source);
  if (load !== pendingLoad) return;
  pendingLoad = null;
  const previous = scene.data;
  scene.data = response.error ? null : { ...response, ...identity };
  clearSelection(scene);
  setPicture(retainPicture(previous, scene.data));
  if (response.error) {
    showNotice(response.error, true);
    return updateStatus();
  }
  synchronizeScene();
  for (const action of load.deferredActions) action();
}

function runWhenLoaded(action) {
  if (pendingLoad) pendingLoad.deferredActions.push(action);
  else if (scene.data) action();
}

function synchronizeScene() {
  const sourceKey = getSourceKey();
  if (sourceKey === scene.data?.sourceKey) {
    pendingLoad = null;
    Object.assign(scene, { points: editedPoints ?? scene.data.train, settings: controls.getSettings(), isOneClass: controls.isOneClassSelected() });
    if (!scene.points.length) setPicture(null);
    scheduler.requestFit(buildFitRequest());
  } else if (sourceKey !== pendingLoad?.sourceKey) {
    loadSample(sourceKey);
  }
  updateStatus();
}

function takeSnapshot() {
  const params = controls.readParams();
  const query = new URLSearchParams([...controls.listActiveNames()].map((name) => [name, params[name]]));
  return { params, editedPoints, sourceKey: getSourceKey(), fragment: `#${query}` };
}

// Saves the state without adding an undo step.
function saveSnapshot() {
  undoHistory.current = takeSnapshot();
  undoHistory.saveState();
}

// Call after changing the controls or editedPoints.
function commitChange(actionKey = Symbol()) {
  controls.updateControls();
  if (getSourceKey() !== undoHistory.current.sourceKey) {
    wereEditsReplaced ||= editedPoints !== null;
    editedPoints = null;
  } else if (editedPoints) {
    wereEditsReplaced = false;
  }
  undoHistory.recordSnapshot(takeSnapshot(), actionKey);
  synchronizeScene();
}

function cancelInteraction() {
  clearSelection(scene);
  pendingLoad?.deferredActions.splice(0);
}

function restoreSnapshot(snapshot, overrides = {}) {
  if (!snapshot) return;
  controls.writeParams({ ...snapshot.params, ...overrides });
  controls.updateControls();
  editedPoints = snapshot.editedPoints;
  wereEditsReplaced = false;
  cancelInteraction();
  saveSnapshot();
  synchronizeScene();
}

function restoreLocation() {
  if (undoHistory.loadState()) return restoreSnapshot(undoHistory.current);
  const params = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!undoHistory.current) return restoreSnapshot({ params, editedPoints: null });
  controls.writeParams(params); // The user edited the URL, which can be undone like any other change.
  commitChange();
  saveSnapshot();
}

function replacePoints(points) {
  editedPoints = points;
  cancelInteraction();
  if (points?.length === 0) controls.setLiftEnabled(false);
  commitChange();
  saveSnapshot();
}

const undoChange = () => restoreSnapshot(undoHistory.undo(), controls.readView());
const redoChange = () => restoreSnapshot(undoHistory.redo(), controls.readView());

function exportPicture(format) {
  runWhenLoaded(() => savePicture(format, scene, buildFitRequest()).catch((error) => showNotice(error.message, true)));
}

async function copyCode({ target }) {
  await navigator.clipboard.writeText(`${scene.picture.code.join("\n\n")}\n`);
  setText(target, "Copied");
  setTimeout(setText, 1500, target, "Copy");
}

const clickHandlers = {
  "resample": () => {
    controls.incrementSeed();
    replacePoints(editedPoints); // commitChange discards them, and says so.
  },
  "reset-points": () => replacePoints(null),
  "clear": () => replacePoints([]),
  "undo": undoChange,
  "redo": redoChange,
  "save-png": () => exportPicture("png"),
  "save-svg": () => exportPicture("svg"),
  "copy": copyCode,
};
for (const [id, handleClick] of Object.entries(clickHandlers)) getElement(id).addEventListener("click", handleClick);

// A slider's consecutive values are one undo step, and are saved when it is released.
getElement("controls").addEventListener("input", ({ target }) => commitChange(target.type === "range" ? target.name : Symbol()));
getElement("controls").addEventListener("change", saveSnapshot);
getElement("view").addEventListener("input", () => {
  saveSnapshot();
  if (controls.readView().lift) synchronizeScene();
  else updateStatus();
});
for (const form of document.forms) form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (!(event.ctrlKey || event.metaKey) || event.altKey || !(key === "z" || (key === "y" && event.ctrlKey))) return;
  event.preventDefault();
  if (key === "y" || event.shiftKey) redoChange();
  else undoChange();
});
addEventListener("popstate", restoreLocation);
new ResizeObserver(scheduleDraw).observe(canvas);
enableEditing(canvas, scene, {
  editPoints(points, actionKey) {
    editedPoints = points;
    commitChange(actionKey);
  },
  finishEdit() {
    if (editedPoints) saveSnapshot();
  },
  runWhenLoaded,
  scheduleDraw,
});
restoreLocation();
