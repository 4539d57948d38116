// DOM helpers. A user's names and labels are only ever set as text.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Unchanged text is not set again, since a live region would announce it again.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function showNotice(text, isWarning = false) {
  setText(getElement("notice"), text);
  getElement("notice").classList.toggle("warning", isWarning);
}
