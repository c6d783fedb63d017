"use strict";
// The images, what a person has said of them, and the selection. The other scripts draw them.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("workbench-data").textContent);
const NO_CLASS = "no class";
const everyImage = data.names.map((_, image) => image);
const imageOf = new Map(everyImage.toReversed().map((image) => [data.identities[image], image]));
// All that is said has a key, "KIND SUBJECT". The kinds are `answer`, `group` (an image of a cluster
// that was named) and the findings, whose subject is an identity, so that nothing shows on another
// picture; `rename`, of a class of this result; and `class`, which keeps a new one's place.
const keyOf = (kind, image) => `${kind} ${data.identities[image]}`;
const applied = new Map(
  Object.entries(data.applied).flatMap(([kind, pairs]) => pairs.map(([image, value]) => [keyOf(kind, image), value])),
);
const selection = new Set();
const listeners = [];
const undoable = [];
let changes = new Map(); // made on this page; null takes back what was applied
let stored = true;
let classSlots = []; // a class keeps its place, and so its key; that of one that has gone is null

try {
  changes = new Map(JSON.parse(localStorage.getItem(data.key)));
} catch {
  stored = false; // the browser keeps nothing for files
}

const parts = (key) => [key.slice(0, key.indexOf(" ")), key.slice(key.indexOf(" ") + 1)];
const namesClass = (key) => /^(answer|group) /.test(key);
const renamed = (name) => changes.get(`rename ${name}`) ?? name;
function said(key) {
  if (changes.has(key)) return changes.get(key) ?? undefined;
  return namesClass(key) && applied.has(key) ? renamed(applied.get(key)) : applied.get(key);
}
const answerOf = (image) => said(keyOf("answer", image));
function classOf(image) {
  const [answer, group] = [keyOf("answer", image), keyOf("group", image)];
  if (changes.has(answer) || changes.has(group) || said(answer) === NO_CLASS) return said(answer) ?? said(group);
  return data.classes[image] < 0 ? undefined : renamed(data.classNames[data.classes[image]]);
}
const classNames = () => classSlots.filter((name) => name !== null);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Characters that show as nothing, or that turn the text around them, are spelled out.
function readable(text) {
  const invisible = /[\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069]/gu;
  return text.replace(invisible, (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function redraw() {
  const used = new Set([...changes].filter(([key]) => namesClass(key)).map(([, name]) => name));
  const added = [...changes].filter(([key]) => key.startsWith("class ")).map(([, name]) => (used.has(name) ? name : null));
  const all = [...data.classNames.map(renamed), ...added];
  classSlots = all.map((name, place) => (all.indexOf(name) === place ? name : null));
  for (const listener of listeners) listener();
}

// As `one_spelling` does: case and spacing make no new class, but a single letter keeps its case.
const tidy = (name) => name.normalize().trim().replace(/\s+/g, " ");
function classKey(name) {
  const words = tidy(name.replace(/\p{Cf}/gu, "")).replace(/(?<=[\p{L}\p{N}_])\.$/u, "");
  return [...words].length > 1 ? words.toLowerCase() : words;
}

const spelt = (name, known = classNames()) => known.find((other) => classKey(other) === classKey(name)) ?? tidy(name);

// With no value, what was said is taken back.
function say(kind, images, value) {
  change(images.map((image) => keyOf(kind, image)).map((key) => [key, value || (applied.has(key) ? null : undefined)]));
}

function giveClass(kind, images, typed) {
  const name = spelt(typed, [NO_CLASS, ...classNames()]);
  if (name && name !== NO_CLASS && !classNames().includes(name)) {
    let place = classSlots.length;
    while (place > data.classNames.length && classSlots[place - 1] === null) place--;
    changes.set(`class ${place}`, name);
  }
  say(kind, images, name);
}

// The name of another class merges the two.
function renameClass(old, typed) {
  const name = spelt(typed, classNames().filter((other) => other !== old));
  if (!name || name === old) return redraw();
  const own = [...changes].filter(([key, value]) => value === old && (namesClass(key) || key.startsWith("class ")));
  const earlier = data.classNames.filter((original) => renamed(original) === old);
  change([...own.map(([key]) => [key, name]), ...earlier.map((original) => [`rename ${original}`, original === name ? undefined : name])]);
}

function change(pairs, undoing = false) {
  if (!undoing) undoable.push(pairs.map(([key]) => [key, changes.get(key)]));
  for (const [key, value] of pairs) value === undefined ? changes.delete(key) : changes.set(key, value);
  keep();
  byId("saved").hidden = true;
  redraw();
}

function keep() {
  try {
    localStorage.setItem(data.key, JSON.stringify([...changes]));
    stored = true;
  } catch {
    stored = false;
  }
}

function select(images) {
  selection.clear();
  for (const image of images) selection.add(image);
  redraw();
}

addEventListener("storage", (event) => {
  if (event.key !== data.key) return;
  changes = new Map(JSON.parse(event.newValue)); // from this page in another tab
  redraw();
});
