// The list of the classes, the clusters with their parts, and the findings.

const typicalFirst = ORDERS.typical(everyImage);
const members = data.colours.map(() => []);
for (const image of typicalFirst) members[data.clusters[image]].push(image);
const sizeOf = (level) => new Set(level).size;
const finer = data.levels.filter((level) => sizeOf(level) > sizeOf(data.clusters));
const coarser = data.levels.findLast((level) => sizeOf(level) < sizeOf(data.clusters));
const grouped = (images, partOf) => [...Map.groupBy(images, partOf).values()].sort((a, b) => b.length - a.length);
const heading = (text) => element("h4", {}, text);

// The live page replaces these. It adds fields, and splits a group that no finer level does.
const shelving = { classNames: () => [...new Set(labels.names)].filter(Boolean).sort(), besideClass: () => [], besideGroup: () => [], split: null };
const classShelves = new Map();

function shelfRow(added, colour, ...more) {
  const label = element("span", {}, isolated(added.title));
  if (added.words?.length) label.append(element("small", {}, added.words.join(", ")));
  added.size = element("small", {}, added.images().length.toLocaleString("en"));
  added.button = element("button", { className: "open", onclick: () => openShelf(added) }, label, added.size);
  if (colour) added.button.prepend(thumbnail(added.images()[0]));
  added.button.style.setProperty("--colour", colour ?? "");
  return (added.row = element("div", { className: "shelf" }, added.button, ...more));
}

// A cluster, or a part of one, which opens into its own parts.
function groupRows(title, images, colour, words) {
  const group = { title, words, images: () => images };
  const level = finer.find((level) => images.some((image) => level[image] !== level[images[0]]));
  const inside = element("div", { className: "parts", hidden: true });
  const toggle = element("button", { className: "toggle", ariaLabel: `Split ${title}`, title: "Show its parts", ariaExpanded: false });
  toggle.disabled = !level && !(shelving.split && images.length > 1);
  toggle.onclick = async () => {
    if (!inside.children.length) {
      const parts = level ? images.map((image) => level[image]) : await shelving.split(images);
      if (!parts) return;
      const rows = (part, place) => groupRows(`${title.replace("Cluster", "Part")}.${place + 1}`, part, colour);
      inside.replaceChildren(...grouped(images, (_, place) => parts[place]).flatMap(rows));
      redraw();
    }
    toggle.ariaExpanded = inside.hidden;
    inside.hidden = !inside.hidden;
  };
  shelfRow(group, colour, ...shelving.besideGroup(group)).prepend(toggle);
  return [group.row, inside];
}

// A class's row stays while the class does, so that its field keeps the focus.
function drawClasses() {
  const ofClass = Map.groupBy(everyImage, classOf);
  const names = shelving.classNames();
  if (names.length) names.push(...[NO_CLASS, undefined].filter((name) => ofClass.has(name)));
  for (const [name, { row }] of classShelves) {
    if (names.includes(name)) continue;
    classShelves.delete(name);
    row.remove();
  }
  byId("class-heading").hidden = !names.length;
  let before = byId("class-heading");
  for (const name of names) {
    if (!classShelves.has(name)) {
      const added = { name, title: name ?? "Unlabelled", order: "doubtful", images: () => everyImage.filter((image) => classOf(image) === name) };
      before.after(shelfRow(added, null, ...(name === undefined || name === NO_CLASS ? [] : shelving.besideClass(name))));
      classShelves.set(name, added);
    }
    classShelves.get(name).size.textContent = (ofClass.get(name)?.length ?? 0).toLocaleString("en");
    before = classShelves.get(name).row;
  }
}

function drawShelves() {
  const all = { title: "All", order: "doubtful", images: () => everyImage };
  const shelves = byId("shelves");
  shelves.append(shelfRow(all), Object.assign(heading("Classes"), { id: "class-heading" }), heading("Clusters"));
  members.forEach((images, cluster) => images.length && shelves.append(...groupRows(`Cluster ${cluster}`, images, data.colours[cluster], data.words[cluster])));
  if (coarser) shelves.append(heading("Broader groups"));
  for (const images of coarser ? grouped(typicalFirst, (image) => coarser[image]) : []) {
    const clusters = [...new Set(images.map((image) => data.clusters[image]))].sort((a, b) => a - b);
    if (clusters.length > 1) shelves.append(shelfRow({ title: `Clusters ${clusters.join(", ")}`, images: () => images }, "var(--rule)"));
  }
  shelves.append(heading("May not belong"));
  for (const found of Object.values(findings)) shelves.append(shelfRow(Object.assign(found, { images: () => found.groups.flat() })));
  drawClasses();
  shelf = all;
  (classShelves.values().next().value?.button ?? shelves.querySelector(".toggle + .open")).click();
}
