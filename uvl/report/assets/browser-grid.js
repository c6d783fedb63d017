// The grid that shows one shelf of images. A shelf has a `title`, and a function for its `images`.

const CAPTION = 36; // pixels under a picture
const ORDERS = {
  doubtful: (images) => sortedBy(images, surenessOf),
  typical: (images) => sortedBy(images, (image) => -data.typicality[image]),
  name: (images) => sortedBy(images, (image) => image),
};

let shelf = null; // one with a `note` has an order of its own
let shown = []; // it stays as it is while labels change, so that nothing moves under the pointer
let firstLabels = new Map(); // of those images, when they were put there
let anchor = 0; // where a selection with Shift starts
let lowerNames = null;

function sortedBy(images, measure) {
  return images.map((image) => [measure(image), image]).sort((a, b) => a[0] - b[0]).map(([, image]) => image);
}

function openShelf(chosen) {
  shelf = chosen;
  byId("filter").value = "";
  byId("order").value = shelf.order ?? "typical";
  fillGrid();
}

function fillGrid() {
  const wanted = byId("filter").value.trim().normalize().toLowerCase();
  if (wanted) lowerNames ??= data.names.map((name) => name.normalize().toLowerCase());
  shown = wanted ? everyImage.filter((image) => lowerNames[image].includes(wanted)) : shelf.images();
  byId("order").disabled = !wanted && Boolean(shelf.note);
  if (!byId("order").disabled) shown = ORDERS[byId("order").value](shown);
  firstLabels = new Map(shown.map((image) => [image, classOf(image)]));
  byId("shown").textContent = `${wanted ? "Found" : readable(shelf.title)}: ${counted(shown.length, "image")}`;
  for (const button of byId("shelves").querySelectorAll(".open")) button.ariaCurrent = !wanted && button === shelf.button;
  byId("grid").scrollTop = anchor = 0;
  drawGrid(true);
  select([]); // nothing unseen may get a class
}

function gridLayout() {
  const columns = Math.max(1, Math.floor(byId("grid").clientWidth / byId("zoom").value));
  const width = byId("grid").clientWidth / columns;
  return { columns, width, height: width + CAPTION };
}

// Only the rows in view exist, so a shelf of any size is quick.
function drawGrid(anew) {
  const [grid, cells] = [byId("grid"), byId("cells")];
  const { columns, width, height } = gridLayout();
  cells.style.height = `${Math.ceil(shown.length / columns) * height}px`;
  const first = Math.floor(grid.scrollTop / height) * columns;
  const end = width ? Math.min(shown.length, first + (Math.ceil(grid.clientHeight / height) + 1) * columns) : 0;
  for (const cell of [...cells.children]) if (anew || cell.place < first || cell.place >= end) cell.remove();
  let next = cells.firstChild;
  for (let place = first; place < end; place++) {
    if (next?.place === place) {
      next = next.nextSibling;
      continue;
    }
    const cell = Object.assign(tile(shown[place], byId("order").disabled ? shelf.note(shown[place]) : undefined), { place });
    const [left, top] = [(place % columns) * width, Math.floor(place / columns) * height];
    Object.assign(cell.style, { width: `${width}px`, left: `${left}px`, top: `${top}px` });
    cells.insertBefore(cell, next);
  }
  for (const cell of cells.children) {
    cell.ariaSelected = selection.has(cell.image);
    const first = firstLabels.get(cell.image);
    cell.classList.toggle("moved", first !== undefined && classOf(cell.image) !== first);
  }
}

function focusPlace(place) {
  const [grid, { columns, height }] = [byId("grid"), gridLayout()];
  const top = Math.floor(place / columns) * height;
  grid.scrollTop = Math.min(top, Math.max(grid.scrollTop, top + height - grid.clientHeight));
  drawGrid(false);
  [...byId("cells").children].find((cell) => cell.place === place)?.focus({ preventScroll: true });
}

function pick(place, run) {
  if (run) {
    const [from, to] = [anchor, place].sort((a, b) => a - b);
    for (const between of shown.slice(from, to + 1)) selection.add(between);
  } else if (!selection.delete(shown[place])) selection.add(shown[place]);
  anchor = place;
  redraw();
}

function tileOf(event) {
  const cell = event.target.closest?.(".tile");
  return cell && "image" in cell ? cell : null;
}

// Focusing a tile that is half in view would scroll it from under the pointer.
addEventListener("mousedown", (event) => {
  if (!tileOf(event)) return;
  event.preventDefault();
  tileOf(event).focus({ preventScroll: true });
});
let firstClicked = null; // of a double click, whose second click may land on something else
addEventListener("click", (event) => {
  const cell = tileOf(event);
  if (event.detail < 2) {
    firstClicked = cell;
    if (cell) "place" in cell ? pick(cell.place, event.shiftKey) : enlarge(cell.image);
  } else if (event.detail === 2 && firstClicked && "place" in firstClicked && !event.shiftKey) {
    pick(firstClicked.place, false); // back to what it was
    enlarge(firstClicked.image);
  }
});
addEventListener("keydown", (event) => {
  const cell = tileOf(event);
  if (!cell || event.ctrlKey || event.metaKey || event.altKey) return;
  const { columns } = gridLayout();
  const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Tab: event.shiftKey ? -1 : 1 }[event.key];
  const inGrid = "place" in cell;
  if (event.key === "Enter" || (event.key === " " && !inGrid)) enlarge(cell.image);
  else if (!inGrid) return;
  else if (event.key === " ") pick(cell.place, event.shiftKey);
  else if (event.key === "Escape") selection.size ? select([]) : byId("filter").focus();
  else if (move && cell.place + move in shown) {
    if (event.shiftKey && event.key !== "Tab") {
      anchor = cell.place;
      pick(cell.place + move, true);
    }
    focusPlace(cell.place + move);
  } else if (!move || event.key === "Tab") return;
  event.preventDefault();
});
byId("filter").addEventListener("input", fillGrid);
byId("order").addEventListener("change", fillGrid);
byId("zoom").addEventListener("input", () => drawGrid(true));
byId("grid").addEventListener("scroll", () => drawGrid(false));
let drawnWidth = 0;
new ResizeObserver(() => {
  drawGrid(drawnWidth !== byId("grid").clientWidth);
  drawnWidth = byId("grid").clientWidth;
}).observe(byId("grid"));
listeners.push(() => drawGrid(false));
