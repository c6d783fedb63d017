// The enlarged image, with all that is known of it, and its neighbours.

let trail = []; // the images that were enlarged from each other; the last one shows
let opener = null;
const enlarged = () => (byId("large").open ? trail.at(-1) : undefined);

function factsOf(image) {
  const [picture, label, source] = [data.pictures[image], classOf(image), sourceOf(image)];
  const sure = source === SOURCES.i ? `, ${Math.round(100 * labels.confidence[picture])}% sure` : "";
  const opinions = labels.disagreements.get(picture) ?? [];
  return [
    label === undefined ? "no class yet" : `${label} (${source}${sure})`,
    labels.given.has(picture) && `given label: ${labels.given.get(picture)}`,
    ...opinions.map(([author, name]) => `${author} said ${name}`),
    labels.leftOut.has(image) && `left out of the exports: ${labels.leftOut.get(image)}`,
    `cluster ${data.clusters[image]}`,
  ].filter(Boolean).map(readable).join(" · ");
}

function enlarge(image, earlier = byId("large").open ? trail : []) {
  trail = [...earlier, image];
  byId("large-name").textContent = readable(data.names[image]);
  showOriginal(byId("large-picture"), image);
  byId("large-like").replaceChildren(...data.neighbours[image].map((neighbour) => tile(neighbour)));
  byId("back").hidden = !earlier.length;
  if (!byId("large").open) {
    opener = document.activeElement;
    opener.blur(); // or the browser would scroll back to it when the dialog closes
    byId("large").showModal();
  }
  byId("large").focus({ preventScroll: true });
  redraw();
}

byId("back").addEventListener("click", () => enlarge(trail.at(-2), trail.slice(0, -2)));
byId("close").addEventListener("click", (event) => event.detail > 1 || byId("large").close());
byId("large").addEventListener("close", () => {
  const place = "place" in opener ? shown.indexOf(trail[0]) : -1;
  if (place >= 0 && place !== opener.place) focusPlace(place);
  else opener.focus({ preventScroll: true });
});
byId("large").addEventListener("keydown", (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!move || event.target.value || !("place" in opener)) return;
  const next = shown[shown.indexOf(trail[0]) + move];
  if (next !== undefined) enlarge(next, []);
});
listeners.push(() => enlarged() === undefined || (byId("large-facts").textContent = factsOf(enlarged())));
