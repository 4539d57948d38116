// The forms, which store every setting. Their options depend only on the selected dataset, never on a response,
// so they are consistent as soon as an event has been handled.

import { config } from "./config.js";
import { createElement, getElement, setText } from "./dom.js";
import { formatClassName, roundToDigits } from "./format.js";
import { createEntryElements, listClassEntries } from "./legend.js";

const forms = [getElement("controls"), getElement("view")];
const [fields, viewFields] = forms.map((form) => form.elements);
const sliders = [...document.querySelectorAll("[type=range]")];
let optionsDataset = null;
let toolsKey = null;

export const getDataset = () => config.datasets.find(({ id }) => id === fields.dataset.value);
export const isFileSelected = () => fields.dataset.value === "file";
export const isOneClassSelected = () => config.models.novelty.includes(fields.model.value);
export const getTool = () => viewFields.tool.value;

// Each option is [value, text]. The selection is kept if it is still an option.
function setOptions(select, options, defaultValue) {
  const previousValue = select.value;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value, value === defaultValue, value === defaultValue)));
  if (options.some(([value]) => String(value) === previousValue)) select.value = previousValue;
}

const getSliderUnit = (slider) => ("unit" in slider.dataset ? getDataset().unit : 1);

function readField(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type !== "range") return field.value;
  return "log" in field.dataset ? roundToDigits(10 ** field.value * getSliderUnit(field)) : +field.value;
}

// A value may come from a URL, so an invalid one is ignored.
function writeField(field, value) {
  if (value === undefined) return;
  if (field.type === "checkbox") {
    field.checked = String(value) === "true";
  } else if (field.type === "range") {
    const position = "log" in field.dataset ? Math.log10(value / getSliderUnit(field)) : +value;
    if (value !== "" && Number.isFinite(position)) field.value = position;
  } else {
    const previousValue = field.value;
    field.value = value;
    if (field.selectedIndex === -1 || field.validity?.valid === false) field.value = previousValue;
  }
}

const namedFields = [...fields].filter((field) => field.name);
const readFields = (list) => Object.fromEntries(list.map((field) => [field.name, readField(field)]));

export const readView = () => ({ ...readFields([viewFields.test, viewFields.lift]), tool: getTool() });

// Every control's value, with sliders in the parameter's units.
export const readParams = () => ({ ...readFields(namedFields), ...readView() });

export function writeParams(params) {
  for (const form of forms) form.reset();
  writeField(fields.dataset, params.dataset);
  updateOptions();
  fields.scaled.checked = isFileSelected();
  for (const field of namedFields) writeField(field, params[field.name]);
  updateControls();
  for (const name of ["test", "lift", "tool"]) writeField(viewFields[name], params[name]);
}

// What the server needs to return the points.
export function getSource() {
  const { dataset, size, noise, seed, x, y } = readParams();
  return isFileSelected() ? { dataset, seed: +seed, columns: [+x, +y] } : { dataset, seed: +seed, size: +size, noise };
}

export function getSettings() {
  const params = readParams();
  const weighting = params.class_weight;
  return { ...params, class_weight: weighting === "equal" ? null : weighting === "balanced" ? weighting : [+weighting, params.weight] };
}

// The names of the controls that have an effect.
export function listActiveNames() {
  const settings = getSettings();
  const { task, classes } = getDataset();
  const names = new Set(["dataset", ...(isFileSelected() ? ["x", "y"] : ["size", "noise"]), "seed", "model"]);
  for (const name of [...config.activeParams[settings.model][settings.kernel], "scaled", "test", "lift", "tool"]) names.add(name);
  if (task === "regression") for (const name of ["y", "lift"]) names.delete(name);
  if (classes.length < 3) names.delete("multi_class");
  if (names.has("class_weight") && Array.isArray(settings.class_weight)) names.add("weight");
  return names;
}

function updateOptions() {
  const dataset = getDataset();
  if (dataset === optionsDataset) return;
  optionsDataset = dataset;
  setOptions(fields.model, config.models[dataset.task].map((name) => [name, name]));
  setOptions(fields.class_weight, [["equal", "equal"], ["balanced", "balanced"], ...dataset.classes.map(formatClassName).entries()]);
  if (isFileSelected()) fields.scaled.checked = true;
}

function updateTools() {
  const { id, classes } = getDataset();
  const hasClasses = classes.length > 0 && !isOneClassSelected();
  const key = `${hasClasses} ${id}`;
  if (key === toolsKey) return;
  toolsKey = key;
  const contents = hasClasses ? listClassEntries(classes, false).map(createEntryElements) : [["Add"]];
  getElement("classes").replaceChildren(...contents.map((children, index) => {
    const radio = createElement("input", { type: "radio", name: "tool", value: index, defaultChecked: index === 0 });
    return createElement("label", {}, radio, ...children);
  }));
}

function formatSliderValue(name, settings) {
  const value = settings[name];
  if (name === "noise") return `${Math.round(100 * value)}%`;
  return name === "gamma" && settings.kernel === "rbf" ? `${value} (σ = ${roundToDigits(Math.sqrt(0.5 / value))})` : String(value);
}

export function updateControls() {
  updateOptions();
  updateTools();
  const settings = getSettings();
  const activeNames = listActiveNames();
  for (const label of document.querySelectorAll("[data-for]")) label.hidden = !activeNames.has(label.dataset.for);
  for (const slider of sliders) {
    const text = formatSliderValue(slider.name, settings);
    setText(slider.previousElementSibling, text);
    slider.setAttribute("aria-valuetext", text);
  }
  setText(getElement("weight-title"), `Weight of ${fields.class_weight.selectedOptions[0].textContent}`);
  viewFields.lift.parentElement.hidden = !activeNames.has("lift");
  if (!activeNames.has("lift")) viewFields.lift.checked = false;
}

// The lifted view needs a model, and does not allow editing, so it is turned off while there is none.
export function setLiftEnabled(isEnabled) {
  viewFields.lift.disabled = !isEnabled;
  if (!isEnabled) viewFields.lift.checked = false;
}

export function incrementSeed() {
  fields.seed.value = (+fields.seed.value + 1) % 2 ** 32;
}

setOptions(fields.dataset, config.datasets.map(({ id, name }) => [id, name]));
const { columns = [], defaultColumns = [] } = config.datasets[0];
[fields.x, fields.y].forEach((select, axis) => setOptions(select, columns, defaultColumns[axis]));
