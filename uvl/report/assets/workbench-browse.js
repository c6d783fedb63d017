// The grid that shows one shelf of images, and the enlarged image.

const CAPTION = 34; // pixels under a picture

const confidence = data.labelConfidence.some(Boolean) ? data.labelConfidence : data.confidence;
const ORDERS = {
  typical: (a, b) => data.typicality[b] - data.typicality[a],
  doubtful: (a, b) => confidence[a] - confidence[b],
  name: (a, b) => a - b,
};
const members = data.colours.map(() => []);
for (const image of everyImage.toSorted(ORDERS.typical)) members[data.clusters[image]].push(image);

let shelf = null; // one with a `note` has an order of its own
let shown = [];
let anchor = 0; // where a selection with Shift starts
let lowerNames = null;

function thumbnail(image) {
  const src = data.thumbnails[image];
  return element("img", { src, alt: "", className: /^data:image\/png|\.png$/.test(src) ? "crisp" : "" });
}

function tile(image, note) {
  const name = readable(data.names[image]);
  const caption = element(
    "figcaption",
    {},
    element("span", { className: "name" }, element("bdi", {}, name)),
    element("span", { className: "note" }, readable(note ?? classOf(image) ?? `cluster ${data.clusters[image]}`)),
  );
  const made = element("figure", { className: "tile", title: name, tabIndex: 0 }, thumbnail(image), caption);
  made.dataset.image = image;
  made.classList.toggle("answered", note === undefined && answerOf(image) !== undefined);
  return made;
}

// The thumbnail stays if the file has moved, or is of a kind that browsers do not show.
function showOriginal(picture, image) {
  const { src, className } = thumbnail(image);
  Object.assign(picture, { src, className }).dataset.image = image;
  if (data.originals === null) return;
  const path = data.names[image].toWellFormed().split("/").map(encodeURIComponent).join("/");
  const original = element("img", { src: `${data.originals}/${path}` });
  original.onload = () => {
    if (picture.dataset.image === `${image}`) picture.src = original.src;
  };
}

// Each enlarged image is a step in the browser's history.
function enlarge(image) {
  history.pushState({ image, depth: (history.state?.depth ?? 0) + 1 }, "");
  showEnlarged();
}

function showEnlarged() {
  const { image, depth } = history.state ?? {};
  if (image === undefined) return byId("large").close();
  const facts = [`cluster ${data.clusters[image]}`, `confidence ${data.confidence[image].toFixed(2)}`];
  const inferred = classOf(image) === renamed(data.classNames[data.classes[image]]) ? ` (${data.labelConfidence[image].toFixed(2)})` : "";
  if (classOf(image)) facts.push(answerOf(image) ? `answered: ${classOf(image)}` : data.labelConfidence[image] ? `inferred: ${classOf(image)}${inferred}` : `given: ${classOf(image)}`);
  byId("large-name").textContent = readable(data.names[image]);
  byId("large-facts").textContent = readable(facts.join(" · "));
  showOriginal(byId("large-picture"), image);
  const hadFocus = byId("large").open;
  byId("large-like").replaceChildren(...data.neighbours[image].map((neighbour) => tile(neighbour)));
  byId("back").hidden = depth < 2;
  if (hadFocus) byId(depth < 2 ? "close" : "back").focus({ preventScroll: true });
  else byId("large").showModal();
}

function openShelf(chosen) {
  shelf = chosen;
  selection.clear();
  byId("search").value = "";
  fillGrid();
}

function fillGrid() {
  const wanted = byId("search").value.trim().normalize().toLowerCase();
  if (wanted) lowerNames ??= data.names.map((name) => name.normalize().toLowerCase());
  shown = wanted ? everyImage.filter((image) => lowerNames[image].includes(wanted)) : (shelf.current?.() ?? shelf.images);
  byId("order").disabled = !wanted && Boolean(shelf.note);
  if (!byId("order").disabled) shown = shown.toSorted(ORDERS[byId("order").value]);
  byId("shown").textContent = `${wanted ? "Found" : readable(shelf.title)}: ${counted(shown.length, "image")}`;
  for (const button of byId("shelves").querySelectorAll(".open")) button.ariaCurrent = !wanted && button === shelf.button;
  byId("grid").scrollTop = anchor = 0;
  drawGrid(true);
  const visible = new Set(shown);
  select([...selection].filter((image) => visible.has(image))); // nothing unseen may get a class
}

// Only the rows in view exist, so a shelf of any size is quick.
function drawGrid(anew) {
  const grid = byId("grid");
  const columns = Math.max(1, Math.floor(grid.clientWidth / byId("zoom").value));
  const width = grid.clientWidth / columns;
  const height = width + CAPTION;
  byId("cells").style.height = `${Math.ceil(shown.length / columns) * height}px`;
  const first = Math.floor(grid.scrollTop / height) * columns;
  const end = Math.min(shown.length, first + (Math.ceil(grid.clientHeight / height) + 1) * columns);
  const present = new Set();
  for (const cell of [...byId("cells").children]) {
    if (anew || cell.place < first || cell.place >= end) cell.remove();
    else present.add(cell.place);
  }
  for (let place = first; place < end; place++) {
    if (present.has(place)) continue;
    const note = byId("order").disabled ? shelf.note(shown[place]) : undefined;
    const cell = Object.assign(tile(shown[place], note), { place });
    const [left, top] = [(place % columns) * width, Math.floor(place / columns) * height];
    Object.assign(cell.style, { width: `${width}px`, left: `${left}px`, top: `${top}px` });
    byId("cells").append(cell);
  }
  for (const cell of byId("cells").children) cell.ariaSelected = selection.has(shown[cell.place]);
}

function pick(cell, run) {
  const image = shown[cell.place];
  if (run) {
    const [from, to] = [anchor, cell.place].sort((a, b) => a - b);
    for (const between of shown.slice(from, to + 1)) selection.add(between);
  } else if (!selection.delete(image)) selection.add(image);
  anchor = cell.place;
  redraw();
}

// Focusing a tile that is half in view would scroll it from under the pointer.
addEventListener("mousedown", (event) => {
  const cell = event.target.closest?.(".tile[data-image]");
  if (!cell) return;
  event.preventDefault();
  cell.focus({ preventScroll: true });
});
let firstClicked = null; // of a double click, whose second click may land on something else
addEventListener("click", (event) => {
  const cell = event.target.closest?.(".tile[data-image]");
  if (event.detail > 1) {
    if (event.detail > 2 || !firstClicked || !("place" in firstClicked) || event.shiftKey) return;
    pick(firstClicked, false); // back to what it was
    return enlarge(Number(firstClicked.dataset.image));
  }
  firstClicked = cell;
  if (cell) "place" in cell ? pick(cell, event.shiftKey) : enlarge(Number(cell.dataset.image));
});
addEventListener("keydown", (event) => {
  const cell = event.target.closest?.(".tile[data-image]");
  if (!cell || (event.key !== "Enter" && event.key !== " ")) return;
  event.preventDefault();
  if ("place" in cell && event.key === " ") pick(cell, event.shiftKey);
  else enlarge(Number(cell.dataset.image));
});
history.replaceState(null, "");
addEventListener("popstate", showEnlarged);
byId("back").addEventListener("click", () => history.back());
byId("close").addEventListener("click", (event) => event.detail > 1 || byId("large").close());
byId("large").addEventListener("close", () => history.state?.depth && history.go(-history.state.depth));
byId("search").addEventListener("input", fillGrid);
byId("order").addEventListener("change", fillGrid);
byId("zoom").addEventListener("input", () => drawGrid(true));
byId("grid").addEventListener("scroll", () => drawGrid(false));
byId("select-all").addEventListener("click", () => select(shown));
// Only what a person can see whole is confirmed. Then the next screenful comes into view.
byId("confirm").addEventListener("click", (event) => {
  if (event.detail > 1) return;
  const [grid, bar] = [byId("grid").getBoundingClientRect(), byId("bar").getBoundingClientRect()];
  const [top, bottom] = [Math.max(grid.top, 0) - 1, Math.min(grid.bottom, bar.top) + 1];
  const boxes = [...byId("cells").children].map((cell) => [shown[cell.place], cell.getBoundingClientRect()]);
  const seen = boxes.filter(([, box]) => box.top >= top && box.bottom <= bottom);
  const labelled = seen.map(([image]) => image).filter((image) => classOf(image) && !answerOf(image));
  if (labelled.length) change(labelled.map((image) => [keyOf("answer", image), classOf(image)]));
  if (seen.length) byId("grid").scrollTop += Math.max(...seen.map(([, box]) => box.bottom)) - top - 1;
});
addEventListener("resize", () => drawGrid(true));

// A click must not replace its tile, or no double click could follow.
listeners.push(() => {
  for (const cell of byId("cells").children) {
    const [image, own] = [shown[cell.place], byId("order").disabled];
    cell.querySelector(".note").textContent = readable(own ? shelf.note(image) : (classOf(image) ?? `cluster ${data.clusters[image]}`));
    cell.classList.toggle("answered", !own && answerOf(image) !== undefined);
  }
  drawGrid(false);
});
