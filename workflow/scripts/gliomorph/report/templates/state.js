"use strict";

const getElement = (id) => document.getElementById(id);

// The reader's choices, which outlast a visit to a patient page. A regenerated report starts anew.
const storageKey = `${location.pathname} ${document.lastModified}`;
const savedState = JSON.parse(sessionStorage.getItem(storageKey)) ?? {};

function saveState(key, value) {
  savedState[key] = value;
  sessionStorage.setItem(storageKey, JSON.stringify(savedState));
}

// Restore `property` of `element`, and save it on each `eventType`.
function persistProperty(element, property, eventType) {
  if (element.id in savedState) element[property] = savedState[element.id];
  element.addEventListener(eventType, () => saveState(element.id, element[property]));
}

for (const control of document.querySelectorAll("input, select")) {
  persistProperty(control, control.type === "checkbox" ? "checked" : "value", "input");
}
for (const details of document.querySelectorAll("details")) persistProperty(details, "open", "toggle");
