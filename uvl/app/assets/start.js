// The views, the lines at the top, undoing, and the keys. It starts the page.

let currentView = null;

function showView(name) {
  if (currentView !== name && name !== "browse") select([]); // nothing unseen may get a class
  currentView = name;
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== (name in QUEUES ? "asking" : name);
  for (const button of document.querySelectorAll("nav button")) button.ariaCurrent = button.dataset.view === name;
  byId("bar").hidden = name !== "browse" && name !== "map";
  history.replaceState(null, "", `#${name}`);
  if (name === "export") fillExportForm();
  if (name === "browse" && !selection.size) fillGrid();
  openQueue(QUEUES[name] ?? null);
}

async function turn(deed) {
  const taken = await step(deed);
  if (!taken) return;
  if (queue && taken.images.length === 1) deed === "undo" ? returnTo(taken.images[0]) : openQueue(queue);
  else if (taken.action === "confirm") afterLabels(fillGrid);
}

function drawStatus() {
  const { said, advice, reading, notice } = parts;
  const isCurrent = advice?.steps === said.steps;
  for (const deed of ["undo", "redo"]) Object.assign(byId(deed), { ariaDisabled: !said[deed], title: said[deed] ? `${byId(deed).textContent} ${said[deed]}` : "" });
  byId("estimate").textContent = advice?.estimate ?? "";
  byId("estimate").classList.toggle("note", !isCurrent);
  byId("working").hidden = !reading && parts.labels.steps >= said.steps;
  byId("working").textContent = reading ? "Reading the class names…" : "Labelling…";
  byId("changed").hidden = !parts.labels.changed.length || parts.labels.steps < said.steps;
  byId("changed").textContent = `${counted(parts.labels.changed.length, "other label")} changed`;
  byId("next").hidden = !advice;
  byId("next").textContent = `Next: ${readable(advice?.next.text ?? "")}`;
  byId("to-suspects").hidden = !labels.given.size;
  byId("to-disagreements").hidden = !labels.disagreements.size && currentView !== "disagreements";
  if (notice) Object.assign(byId("notice"), { textContent: notice, hidden: false });
}

for (const button of document.querySelectorAll("nav button")) button.onclick = () => showView(button.dataset.view);
for (const deed of ["undo", "redo"]) Object.assign(byId(deed), { onclick: () => turn(deed), onmousedown: (event) => event.preventDefault() });
byId("next").onclick = () => {
  const { view, name } = parts.advice.next;
  showView(view);
  if (view === "questions" && !classNames().length) byId("names").focus();
  if (!classShelves.has(name)) return;
  openShelf(classShelves.get(name));
  focusPlace(0);
};
byId("changed").onclick = () => {
  const was = new Map(parts.labels.changed.map(([picture, name]) => [firstImages.get(picture), name]));
  showView("browse");
  openShelf({ title: "Changed", images: () => [...was.keys()], note: (image) => `was ${was.get(image) || "unlabelled"}` });
};
addEventListener("keydown", (event) => {
  const [key, isTyping] = [event.key.toLowerCase(), event.target.matches("input:not([type=range], [type=checkbox])") && event.target.value];
  if (!event.ctrlKey && !event.metaKey) {
    if (enlarged() !== undefined || !byId("bar").hidden) reviewKey(event);
    else if (queue && event.target !== byId("names")) questionKey(event);
    return;
  }
  if ((key === "z" || key === "y") && (!isTyping || event.target.matches(".shelf input"))) turn(key === "y" || event.shiftKey ? "redo" : "undo").then(() => event.target.matches(".shelf input") && event.target.blur());
  else if (key === "enter" && currentView === "browse" && enlarged() === undefined) event.repeat || confirmScreenful();
  else return;
  event.preventDefault();
});

takeState(data.state);
drawShelves();
byId("shelves").append(shelfRow(leftOutShelf));
watchers.said.push(drawClasses);
watchers.labels.push(drawClasses, callIfCurrent, () => (leftOutShelf.size.textContent = labels.leftOut.size.toLocaleString("en")));
listeners.push(drawStatus);
const askedBefore = data.names.indexOf(history.state?.asked); // on the first result
showView(byId(`to-${location.hash.slice(1)}`)?.dataset.view ?? (labels.given.size ? "suspects" : "questions"));
if (queue === QUEUES.questions && askedBefore >= 0) returnTo(askedBefore);
redraw();
listen();
