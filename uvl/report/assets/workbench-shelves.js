// The list of clusters, their parts and the classes, and where they are named.

const typicalFirst = everyImage.toSorted(ORDERS.typical);
const sizeOf = (level) => new Set(level).size;
const finer = data.levels.filter((level) => sizeOf(level) > sizeOf(data.clusters));
const coarser = data.levels.findLast((level) => sizeOf(level) < sizeOf(data.clusters));
const byLevel = (images, level) => [...Map.groupBy(images, (image) => level[image]).values()].sort((a, b) => b.length - a.length);

function shelfRow(added, colour, ...more) {
  const label = element("span", {}, element("bdi", {}, readable(added.title)));
  if (added.words?.length) label.append(element("small", {}, added.words.join(", ")));
  const size = element("small", {}, added.images.length.toLocaleString("en"));
  added.button = element("button", { className: "open", onclick: () => openShelf(added) }, label, size);
  if (colour) added.button.prepend(thumbnail(added.images[0]));
  added.button.style.setProperty("--colour", colour ?? "");
  return element("div", { className: "shelf" }, added.button, ...more);
}

function nameField(ariaLabel, placeholder, onchange) {
  const field = element("input", { ariaLabel, placeholder, autocomplete: "off" });
  let taken = null; // Enter and the change that follows it are one deed
  // These return nothing, since a handler that returns false cancels its event.
  field.onchange = () => {
    if (field.value !== taken) onchange((taken = field.value));
  };
  field.oninput = field.onfocus = () => {
    taken = null;
  };
  field.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) field.onchange?.();
  };
  field.setAttribute("list", "classes");
  return field;
}

// A cluster, or a part of one, which opens into its own parts.
function groupRows(group, colour, levels) {
  const { title, images } = group;
  const name = nameField(`The name of ${title}`, "name", (typed) => {
    giveClass("group", images, typed);
    openShelf(group);
  });
  const update = () => name === document.activeElement || (name.value = said(keyOf("group", images[0])) ?? classOf(images[0]) ?? "");
  listeners.push(update);
  update();
  const depth = levels.findIndex((level) => images.some((image) => level[image] !== level[images[0]]));
  const inside = element("div", { className: "parts", hidden: true });
  const toggle = element("button", { className: "toggle", ariaLabel: `The parts of ${title}`, ariaExpanded: false, disabled: depth < 0 });
  toggle.onclick = () => {
    if (!inside.children.length) {
      const rows = (part, place) => groupRows({ title: `${title.replace("Cluster", "Part")}.${place + 1}`, images: part }, colour, levels.slice(depth + 1));
      inside.append(...byLevel(images, levels[depth]).flatMap(rows));
    }
    toggle.ariaExpanded = inside.hidden;
    inside.hidden = !inside.hidden;
  };
  const row = shelfRow(group, colour, name);
  row.prepend(toggle);
  return [row, inside];
}

const heading = (text) => element("h4", {}, text);
const clusterShelves = members.map((images, cluster) => ({ title: `Cluster ${cluster}`, images, words: data.words[cluster] }));
const classRows = element("div");
byId("shelves").append(shelfRow({ title: "All", images: everyImage }), heading("Clusters"));
clusterShelves.forEach((group, cluster) => group.images.length && byId("shelves").append(...groupRows(group, data.colours[cluster], finer)));
byId("shelves").append(classRows);
if (coarser) {
  byId("shelves").append(heading("Broader groups"));
  for (const images of byLevel(typicalFirst, coarser)) {
    const clusters = [...new Set(images.map((image) => data.clusters[image]))].sort((a, b) => a - b);
    if (clusters.length > 1) byId("shelves").append(shelfRow({ title: `Clusters ${clusters.join(", ")}`, images }, "var(--rule)"));
  }
}

let classesDrawn = "";
listeners.push(() => {
  const ofClass = Map.groupBy(everyImage, classOf);
  const state = JSON.stringify(classSlots.map((name) => [name, ofClass.get(name)?.length]));
  if (state === classesDrawn) return;
  classesDrawn = state;
  const focused = [...classRows.querySelectorAll("input")].indexOf(document.activeElement);
  for (const field of classRows.querySelectorAll("input")) field.onchange = null; // removing one may fire it
  const ofName = (name) => ({ images: ofClass.get(name) ?? [], current: () => everyImage.filter((image) => classOf(image) === name) });
  const rows = classNames().map((title) => {
    const field = nameField(`Rename ${title}`, "rename", (typed) => renameClass(title, typed));
    return shelfRow({ title, ...ofName(title) }, null, field);
  });
  if (rows.length && ofClass.has(undefined)) rows.push(shelfRow({ title: "Unnamed", ...ofName(undefined) }));
  classRows.replaceChildren(...(rows.length ? [heading("Classes"), ...rows] : []));
  if (focused >= 0) [...classRows.querySelectorAll("input")].at(Math.min(focused, classNames().length - 1))?.focus({ preventScroll: true });
});
