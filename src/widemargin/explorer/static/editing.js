// Add, drag and delete points, and rotate the lifted view, by pointer or by keyboard.

import { config } from "./config.js";
import { getTool } from "./controls.js";
import { Frame } from "./frame.js";
import { isCoincident } from "./points.js";

const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const EDITING_KEYS = ["n", "p", "Enter", " ", "Escape", "Delete", "Backspace"];

export function clearSelection(scene) {
  Object.assign(scene, { selectedPoint: null, heldPoint: null, previousBoundaries: null, cursor: null });
}

// editPoints(points, actionKey) applies an edit, finishEdit() ends a gesture, and runWhenLoaded(action) defers input
// that arrives while a sample is loading.
export function enableEditing(canvas, scene, { editPoints, finishEdit, runWhenLoaded, scheduleDraw }) {
  let lastPixel = null;
  let actionKey = null;
  let tool = null; // As selected when the event occurred, since handling may be deferred.
  let isHeldPointShared = false;

  const createFrame = () => new Frame([canvas.clientWidth, canvas.clientHeight], scene.data.bounds);

  // Among coincident points, one of the selected class is preferred.
  function findNearestPoint([x, y], maxDistance) {
    const frame = createFrame();
    const classIndex = +tool;
    let nearest = null;
    for (const point of scene.points) {
      const [u, v] = frame.dataToPixel(point);
      const distance = Math.hypot(u - x, v - y);
      if (distance < maxDistance || (distance === maxDistance && point[2] === classIndex)) {
        nearest = point;
        maxDistance = distance;
      }
    }
    return nearest;
  }

  const findPointAt = (event, pixel) => findNearestPoint(pixel, event.pointerType === "touch" ? 18 : 10);

  function holdPoint(point, isShared) {
    Object.assign(scene, { heldPoint: point, selectedPoint: point, previousBoundaries: scene.picture?.boundaries });
    isHeldPointShared = isShared;
  }

  function releasePoint() {
    Object.assign(scene, { heldPoint: null, previousBoundaries: null });
  }

  function deletePoint(point) {
    if (!point) return;
    releasePoint();
    scene.selectedPoint = null;
    editPoints(scene.points.filter((other) => other !== point), actionKey);
  }

  // With the eraser, deletes point. Otherwise holds it, or a new point if it is null.
  function applyTool(point, pixel) {
    if (tool === "erase") return deletePoint(point);
    if (point) return holdPoint(point, true);
    const frame = createFrame();
    if (!frame.containsPixel(pixel) || scene.points.length >= config.maxPoints) return;
    holdPoint([...frame.pixelToData(pixel), +tool], false);
    editPoints([...scene.points, scene.heldPoint], actionKey);
  }

  function moveHeldPoint(pixel) {
    const original = scene.heldPoint;
    if (isHeldPointShared) { // Undo snapshots refer to the original, so a copy is moved.
      scene.heldPoint = scene.selectedPoint = [...original];
      scene.picture?.annotations.set(scene.heldPoint, scene.picture.annotations.get(original));
      isHeldPointShared = false;
    }
    Object.assign(scene.heldPoint, createFrame().pixelToData(pixel));
    editPoints(scene.points.map((point) => (point === original ? scene.heldPoint : point)), actionKey);
  }

  function rotateCamera(dx, dy) {
    scene.camera.azimuth += dx / 150;
    scene.camera.elevation = Math.min(Math.PI / 2, Math.max(0, scene.camera.elevation + dy / 150));
  }

  // Steps through the distinct positions, ordered by x and then y.
  function selectAdjacentPoint(direction) {
    const ordered = scene.points.toSorted((a, b) => direction * (a[0] - b[0] || a[1] - b[1]));
    const index = ordered.findLastIndex((point) => scene.selectedPoint && isCoincident(point, scene.selectedPoint));
    const point = ordered[(index + 1) % ordered.length];
    releasePoint();
    if (point) Object.assign(scene, { selectedPoint: point, cursor: point.slice(0, 2) });
  }

  function handleKey(key, isShiftDown) {
    const direction = ARROW_DIRECTIONS[key];
    if (scene.isLifted) return direction && rotateCamera(12 * direction[0], 12 * direction[1]);
    const frame = createFrame();
    scene.cursor ??= scene.selectedPoint?.slice(0, 2) ?? frame.pixelToData(frame.fractionToPixel([0.5, 0.5]));
    const pixel = frame.dataToPixel(scene.cursor);
    if (!scene.heldPoint) actionKey = Symbol();
    if (direction) {
      const target = pixel.map((value, axis) => value + direction[axis] * (isShiftDown ? 30 : 6));
      scene.cursor = frame.pixelToData(target);
      if (scene.heldPoint) moveHeldPoint(target);
      else scene.selectedPoint = findNearestPoint(target, 6);
    } else if (key === "n" || key === "p") {
      selectAdjacentPoint(key === "n" ? 1 : -1);
    } else if (key === "Delete" || key === "Backspace") {
      deletePoint(scene.selectedPoint);
    } else if (scene.heldPoint || key === "Escape") {
      releasePoint();
    } else {
      const isAdding = !scene.selectedPoint;
      applyTool(scene.selectedPoint, pixel);
      if (isAdding) releasePoint();
    }
    finishEdit();
  }

  function dispatchAction(action) {
    const selectedTool = getTool();
    runWhenLoaded(() => {
      tool = selectedTool;
      action();
      scheduleDraw();
    });
  }

  function addPointerListener(type, handleEvent) {
    canvas.addEventListener(type, (event) => {
      const pixel = [event.offsetX, event.offsetY];
      dispatchAction(() => handleEvent(event, pixel));
    });
  }

  function endGesture() {
    lastPixel = scene.cursor = null;
    releasePoint();
    finishEdit();
  }

  canvas.addEventListener("pointerdown", (event) => event.button || canvas.setPointerCapture(event.pointerId));
  addPointerListener("pointerdown", (event, pixel) => {
    if (event.button) return;
    lastPixel = pixel;
    scene.cursor = null;
    actionKey = Symbol();
    if (!scene.isLifted) applyTool(findPointAt(event, pixel), pixel);
  });
  addPointerListener("pointermove", (event, pixel) => {
    const isDragging = lastPixel !== null && event.buttons > 0;
    if (scene.isLifted) isDragging && rotateCamera(pixel[0] - lastPixel[0], pixel[1] - lastPixel[1]);
    else if (isDragging && scene.heldPoint) moveHeldPoint(pixel);
    else if (isDragging && tool === "erase") deletePoint(findPointAt(event, pixel));
    else if (!scene.heldPoint) scene.selectedPoint = findPointAt(event, pixel);
    lastPixel = isDragging ? pixel : null;
    canvas.style.cursor = scene.isLifted || scene.selectedPoint ? "grab" : "";
  });
  addPointerListener("pointerup", endGesture);
  addPointerListener("pointercancel", endGesture);
  addPointerListener("pointerleave", (event) => {
    if (event.pointerType === "mouse" && !scene.cursor) scene.selectedPoint = null;
  });
  addPointerListener("contextmenu", (event, pixel) => {
    const point = !scene.isLifted && findPointAt(event, pixel);
    if (!point) return;
    event.preventDefault();
    actionKey = Symbol();
    deletePoint(point);
    finishEdit();
  });
  canvas.addEventListener("blur", () => dispatchAction(() => scene.cursor && endGesture()));
  canvas.addEventListener("keydown", (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (!(key in ARROW_DIRECTIONS) && (scene.isLifted || !EDITING_KEYS.includes(key))) return;
    event.preventDefault();
    dispatchAction(() => handleKey(key, event.shiftKey));
  });
}
