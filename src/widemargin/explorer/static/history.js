// Undo and redo, stored in the tab's session history so that they survive a reload or a navigation.

const MAX_UNDO_STEPS = 100;
// Browsers ignore or reject replaceState above about 100 calls in 10 s. Beyond a burst, writes are throttled.
const BURST = { maxCount: 40, durationMs: 10_000 };
const THROTTLE_MS = 300;

// A snapshot is { params, editedPoints, fragment }. Snapshots share unchanged points, also when cloned.
export class UndoHistory {
  #undoStack = [];
  #redoStack = [];
  #lastActionKey = null;
  #writeTimes = [];
  #timer = null;
  current = null;

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  get canRedo() {
    return this.#redoStack.length > 0;
  }

  // Consecutive snapshots with the same actionKey, such as those of one drag, are one undo step.
  recordSnapshot(snapshot, actionKey) {
    if (actionKey !== this.#lastActionKey) this.#undoStack = [...this.#undoStack, this.current].slice(-MAX_UNDO_STEPS);
    this.#redoStack = [];
    this.#lastActionKey = actionKey;
    this.current = snapshot;
  }

  undo() {
    return this.#moveSnapshot(this.#undoStack, this.#redoStack);
  }

  redo() {
    return this.#moveSnapshot(this.#redoStack, this.#undoStack);
  }

  #moveSnapshot(source, destination) {
    if (!source.length) return null;
    destination.push(this.current);
    this.#lastActionKey = null;
    this.current = source.pop();
    return this.current;
  }

  // Returns whether the session history entry has a state for the current URL.
  loadState() {
    if (history.state?.current?.fragment !== location.hash) return false;
    ({ current: this.current, undoStack: this.#undoStack, redoStack: this.#redoStack } = history.state);
    this.#lastActionKey = null;
    return true;
  }

  saveState() {
    this.#writeTimes = this.#writeTimes.filter((time) => time > performance.now() - BURST.durationMs);
    if (this.#writeTimes.length < BURST.maxCount) this.#writeState();
    else this.#timer ??= setTimeout(() => this.#writeState(), THROTTLE_MS);
  }

  #writeState() {
    clearTimeout(this.#timer);
    this.#timer = null;
    this.#writeTimes.push(performance.now());
    history.replaceState({ current: this.current, undoStack: this.#undoStack, redoStack: this.#redoStack }, "", this.current.fragment);
  }
}
