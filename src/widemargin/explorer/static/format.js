// Numbers and class labels as text.

export const roundToDigits = (value, digitCount = 2) => +value.toPrecision(digitCount);

// A bare numeric label would read as a count or a coordinate.
export const formatClassName = (label) => (/^[-+]?[\d.]+$/.test(label) ? `class ${label}` : label);

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
