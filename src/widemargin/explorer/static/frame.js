// The flat plot's axes, and conversions between data units, axis fractions and pixels.

import { MUTED_COLOR, createRectangle, createText, measureText, truncateText } from "./shapes.js";

const PADDING = { minLeft: 52, right: 6, top: 6, bottom: 41 };
const TITLE_SIZE = 13;

function computeTicks([min, max], maxCount) {
  const minStep = (max - min) / Math.max(2, maxCount);
  const decade = 10 ** Math.floor(Math.log10(minStep));
  const step = decade * ([1, 2, 5].find((factor) => factor * decade >= minStep) ?? 10);
  const firstIndex = Math.ceil(min / step);
  return Array.from({ length: Math.floor(max / step) - firstIndex + 1 }, (_, index) => {
    const value = +((firstIndex + index) * step).toPrecision(12);
    const label = (Math.abs(value) >= 1e6 ? value.toExponential() : String(value)).replace("-", "−");
    return { value, label, width: measureText(label) };
  });
}

const getMaxLabelWidth = (ticks) => Math.max(0, ...ticks.map((tick) => tick.width));

export class Frame {
  constructor(size, bounds) {
    const height = size[1] - PADDING.top - PADDING.bottom;
    this.size = size;
    this.bounds = bounds;
    this.yTicks = computeTicks(bounds[1], height / 36);
    const left = Math.max(PADDING.minLeft, Math.ceil(getMaxLabelWidth(this.yTicks)) + 24);
    this.box = [left, PADDING.top, size[0] - left - PADDING.right, height];
  }

  dataToFraction = (point) => this.bounds.map(([min, max], axis) => (point[axis] - min) / (max - min));
  fractionToPixel = ([u, v]) => [this.box[0] + u * this.box[2], this.box[1] + (1 - v) * this.box[3]];
  dataToPixel = (point) => this.fractionToPixel(this.dataToFraction(point));
  containsPixel = ([x, y]) => x >= this.box[0] - 2 && y <= this.box[1] + this.box[3] + 2;

  // Clamped to the frame, and rounded to about a pixel's resolution so that the code snippet has short numbers.
  pixelToData([x, y]) {
    const fractions = [(x - this.box[0]) / this.box[2], 1 - (y - this.box[1]) / this.box[3]];
    return this.bounds.map(([min, max], axis) => {
      const decimalCount = Math.min(100, Math.max(0, Math.ceil(3.5 - Math.log10(max - min))));
      return +(min + Math.min(1, Math.max(0, fractions[axis])) * (max - min)).toFixed(decimalCount);
    });
  }

  buildAxes([xTitle, yTitle]) {
    const [left, top, width, height] = this.box;
    const tickSpacing = Math.max(55, getMaxLabelWidth(computeTicks(this.bounds[0], width / 55)) + 14);
    const xLabels = computeTicks(this.bounds[0], width / tickSpacing).flatMap((tick) => {
      const [x] = this.dataToPixel([tick.value, 0]);
      return x + tick.width / 2 > this.size[0] ? [] : [createText(tick.label, [x, top + height + 12], { fill: MUTED_COLOR })];
    });
    const yLabels = this.yTicks.map(({ value, label }) => createText(label, [left - 5, this.dataToPixel([0, value])[1]], { fill: MUTED_COLOR, anchor: "end" }));
    return [
      createRectangle(this.box, { stroke: "#8c959f" }),
      ...xLabels,
      ...yLabels,
      createText(truncateText(xTitle, width, TITLE_SIZE), [left + width / 2, top + height + 29], { size: TITLE_SIZE }),
      createText(truncateText(yTitle, height, TITLE_SIZE), [9, top + height / 2], { size: TITLE_SIZE, isVertical: true }),
    ];
  }
}
