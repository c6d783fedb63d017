"use strict";
// The images, their labels and the selection. The other scripts draw them.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const NO_CLASS = "no class";
const SOURCES = { a: "answered", g: "given", i: "inferred" };
const CRISP_SIDE = 48; // pixels of so small an image are enlarged as squares

const everyImage = data.names.map((_, image) => image);
const firstImages = new Map(everyImage.toReversed().map((image) => [data.pictures[image], image]));
// All is by picture but `leftOut`. The live page renews it, and `answers` are newer than `names`.
const labels = { answers: new Map(), leftOut: new Map(), groups: new Map(), disagreements: new Map() };
const selection = new Set();
const listeners = [];

function takeLabels({ names, sources, confidence, given }) {
  Object.assign(labels, { names, sources, confidence, given: new Map(given) });
}

function classOf(image) {
  const picture = data.pictures[image];
  return labels.answers.get(picture) ?? (labels.names[picture] || (labels.sources[picture] === "a" ? NO_CLASS : undefined));
}

function sourceOf(image) {
  const picture = data.pictures[image];
  return labels.answers.has(picture) ? SOURCES.a : SOURCES[labels.sources[picture]];
}

// From 0 to 1, and more for what a person said. With no class, it is that of the image's cluster.
function surenessOf(image) {
  if (classOf(image) === undefined) return data.confidence[image] - 1;
  return { answered: 3, given: 2 }[sourceOf(image)] ?? labels.confidence[data.pictures[image]];
}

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

const isolated = (text) => element("bdi", {}, readable(text));
const thumbnailAddress = (image) => data.thumbnails?.[image] ?? `thumbnail/${data.identities[data.pictures[image]]}`;

function originalAddress(image) {
  if (data.identities) return `picture/${data.identities[data.pictures[image]]}`;
  return data.originals && `${data.originals}/${data.names[image].toWellFormed().split("/").map(encodeURIComponent).join("/")}`;
}

function thumbnail(image) {
  const picture = element("img", { src: thumbnailAddress(image), alt: "", draggable: false });
  picture.onload = () => picture.classList.toggle("crisp", Math.max(picture.naturalWidth, picture.naturalHeight) <= CRISP_SIDE);
  return picture;
}

// The thumbnail stays until the original has come, and for good if that cannot be shown.
function showOriginal(frame, image) {
  const picture = thumbnail(image);
  frame.replaceChildren(picture);
  const src = originalAddress(image);
  if (src) element("img", { src }).onload = () => (picture.src = src);
}

function tile(image, note) {
  const name = element("span", { className: "name" }, isolated(data.names[image]));
  const caption = element("figcaption", {}, element("span", { className: "note" }), name);
  const made = element("figure", { className: "tile", title: readable(data.names[image]), tabIndex: 0, image, note }, thumbnail(image), caption);
  return renewTile(made);
}

function renewTile(cell) {
  const { image, note } = cell;
  const label = classOf(image) ?? (note ? undefined : `cluster ${data.clusters[image]}`);
  cell.querySelector(".note").textContent = readable([label, note].filter(Boolean).join(" · "));
  cell.classList.toggle("answered", sourceOf(image) === SOURCES.a);
  const reason = labels.leftOut.get(image);
  cell.toggleAttribute("data-left-out", false);
  if (reason && reason !== NO_CLASS) cell.dataset.leftOut = reason;
  return cell;
}

function redraw() {
  for (const cell of document.querySelectorAll(".tile")) if ("image" in cell) renewTile(cell);
  for (const listener of listeners) listener();
}

function select(images) {
  selection.clear();
  for (const image of images) selection.add(image);
  redraw();
}

const kept = new Set(data.kept);
const single = (images) => images.map((image) => [image]);
const findings = {
  duplicates: {
    title: "Duplicates",
    groups: [...Map.groupBy(everyImage.filter((image) => data.duplicateGroups[image] >= 0), (image) => data.duplicateGroups[image]).values()],
    note: (image) => `${kept.has(image) ? "best" : "copy"} of #${data.duplicateGroups[image]}`,
  },
  flawed: {
    title: "Blank or blurred",
    groups: single(everyImage.filter((image) => data.flaws[image])),
    note: (image) => data.flaws[image],
  },
  outliers: {
    title: "Outliers",
    groups: single(data.outliers.toSorted((a, b) => data.outlierScores[b] - data.outlierScores[a])),
    note: (image) => `score ${data.outlierScores[image].toFixed(2)}`,
  },
};
