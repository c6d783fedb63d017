// Work on many images: the selection, confirming, searching, and the names of clusters and classes.

// The enlarged image, or else the selected ones, or else the one that has the focus.
function targets() {
  if (enlarged() !== undefined) return [enlarged()];
  if (selection.size) return [...selection];
  return "place" in (lastTile ?? {}) && lastTile.isConnected ? [lastTile.image] : [];
}

let lastTile = null; // it keeps its part while a class is typed
addEventListener("focusin", (event) => {
  if (!event.target.closest("#bar")) lastTile = tileOf(event);
});

function actOnTargets(deed, details) {
  const [images, inDialog] = [targets(), enlarged() !== undefined];
  if (!images.length) return tell("Select some images first.", true), false;
  step(deed, { images, ...details }).then((taken) => taken && !inDialog && select([]));
  (inDialog ? byId("large") : lastTile)?.focus({ preventScroll: true });
}

const chooseForSelected = chooser("selected", (option) => actOnTargets("answer", option));
const chooseForEnlarged = chooser("large", (option) => actOnTargets("answer", option));

// Only what a person can see whole is confirmed, and only with the label that it came with.
async function confirmScreenful() {
  if (stepping) return;
  const grid = byId("grid").getBoundingClientRect();
  const inView = [...byId("cells").children].filter((cell) => {
    const box = cell.getBoundingClientRect();
    return box.top >= grid.top - 1 && box.bottom <= Math.min(grid.bottom, innerHeight) + 1;
  });
  if (selection.size) return tell("Give the selected images a class, or deselect them, before you confirm the rest.", true);
  const cells = inView.filter((cell) => classOf(cell.image) !== undefined && !cell.matches(".moved, .answered"));
  const images = cells.map((cell) => cell.image);
  if (images.length && !(await step("confirm", { images, labels: images.map(classOf) }))) return;
  if (!images.length) tell("No image in view has a label to confirm.");
  const hadFocus = byId("grid").contains(document.activeElement);
  await new Promise(afterLabels); // so that the next screenful is the least sure one now
  const leastSureFirst = byId("order").value === "doubtful" && !byId("order").disabled;
  if (leastSureFirst && images.length) fillGrid();
  else if (inView.length) byId("grid").scrollTop += inView.at(-1).getBoundingClientRect().bottom - grid.top;
  if (hadFocus) focusPlace(Math.ceil((byId("grid").scrollTop - 2) / gridLayout().height) * gridLayout().columns);
}

function reviewKey(event) {
  const inField = event.target.matches("input, select");
  if (event.key === "Delete" && !inField) actOnTargets("drop");
  else if (enlarged() !== undefined) chooseForEnlarged(event);
  else if (event.key === "Escape" && !event.defaultPrevented) select([]);
  else if (event.key === "ArrowRight" && !inField && !tileOf(event) && currentView === "browse") focusPlace(0);
  else if (targets().length) chooseForSelected(event);
}

async function search(title, path, query) {
  tell("Searching…");
  const reply = await request(path, query);
  if (!reply) return;
  const scores = new Map(reply.found);
  tell(reply.matches ? "The best matches come first, each with its score." : "No image matches; these are only the nearest.", !reply.matches);
  showView("browse");
  openShelf({ title, images: () => [...scores.keys()], note: (image) => scores.get(image).toFixed(3) });
}

// The field holds only a name that was given to this very group. Any other shows faintly.
function nameField(group) {
  const pictures = new Set(group.images().map((image) => data.pictures[image]));
  const field = element("input", { ariaLabel: `The name of ${group.title}` });
  let own = "";
  const update = () => {
    const names = [...pictures].map((picture) => labels.groups.get(picture));
    const isBeingTyped = field === document.activeElement && field.value !== own;
    own = names.find((named) => named?.size === pictures.size)?.name ?? "";
    field.placeholder = names.every((named) => named && named.name === names[0].name) ? names[0].name : "name";
    if (!isBeingTyped) field.value = own;
  };
  const name = (option) => {
    field.value = own = option.label;
    step("name", { images: group.images(), ...option }).then((taken) => (taken ? afterLabels(() => openShelf(group)) : update()));
  };
  completing(field, name);
  field.addEventListener("keydown", (event) => event.key === "Enter" && own && name({ label: "" }));
  // A name that is typed out counts when the field is left, too. A part of one does not complete.
  field.addEventListener("change", () => {
    const typed = plain(field.value);
    if (typed && typed !== own) name({ label: typed, new: true });
    else field.value = own;
  });
  watchers.labels.push(update);
  update();
  return field;
}

function classControls(name) {
  const field = element("input", { ariaLabel: `Rename ${name}`, placeholder: "rename", autocomplete: "off" });
  field.onchange = async () => {
    const [label, wasOpen] = [field.value, shelf.name === name];
    field.value = "";
    if (!label.trim() || !(await step("rename", { old: name, label }))) return;
    const now = classNames().find((other) => folded(other) === folded(label));
    if (wasOpen && now) afterLabels(() => classShelves.has(now) && openShelf(classShelves.get(now)));
  };
  const title = `Remove the class ${name}, with its answers`;
  return [field, element("button", { className: "discard", title, ariaLabel: title, onclick: once(() => step("discard", { label: name })) }, "×")];
}

// Calls back once the labels hold every step so far.
let waitingForLabels = [];
function afterLabels(act) {
  waitingForLabels.push(act);
  callIfCurrent();
}

function callIfCurrent() {
  if (parts.labels.steps >= parts.said.steps) for (const act of waitingForLabels.splice(0)) act();
}

const leftOutShelf = { title: "Left out of the exports", images: () => [...labels.leftOut.keys()].sort((a, b) => a - b), note: (image) => (classOf(image) ? "" : "unlabelled") };
Object.assign(shelving, {
  classNames,
  besideClass: classControls,
  besideGroup: (group) => [nameField(group)],
  split: async (images) => (await request("parts", { images }))?.parts,
});

for (const button of document.querySelectorAll("[data-deed]")) button.onclick = once(() => actOnTargets(button.dataset.deed));
for (const button of byId("bar").querySelectorAll("button")) button.onmousedown = (event) => event.preventDefault();
byId("deselect").onclick = () => select([]);
byId("enlarge").onclick = () => targets().length && enlarge(targets().at(-1));
byId("select-all").onclick = () => select(shown);
byId("confirm").onclick = once(confirmScreenful);
byId("searching").onsubmit = (event) => {
  event.preventDefault();
  if (byId("words").value.trim()) search(`Like “${byId("words").value.trim()}”`, "search", { query: byId("words").value });
};
byId("by-file").onclick = () => byId("file").click();
byId("file").onchange = () => {
  const [file] = byId("file").files;
  if (file?.size > data.largestRequest) tell(`That file is too large; ${data.largestRequest >> 20} MiB is the most.`, true);
  else if (file) search(`Like ${file.name}`, "search-by-file", file);
  byId("file").value = "";
};
byId("alike").onclick = () => {
  const query = enlarged();
  byId("large").close();
  search(`Like ${data.names[query]}`, "search", { query });
};
listeners.push(() => {
  byId("selected").textContent = `${selection.size.toLocaleString("en")} selected`;
});
