// The questions and the suspect labels, one at a time, for the keyboard.

const HOT_KEYS = 9;
const suspects = new Map(data.suspects.map(([image, label, suggested]) => [image, { label, suggested }]));
const queues = { Question: data.questions, Check: data.audit, Suspect: [...suspects.keys()] };
const queue = () => queues[byId("queue").value];
let turn = 0;

function ask(place) {
  turn = Math.max(0, Math.min(place, queue().length - 1));
  const image = queue()[turn];
  const suspect = byId("queue").value === "Suspect" && suspects.get(image);
  byId("progress").textContent = `${byId("queue").value} ${turn + 1} of ${queue().length}`;
  byId("asked-name").textContent = readable(data.names[image]);
  showOriginal(byId("asked"), image);
  byId("asked-like").replaceChildren(...data.neighbours[image].map((neighbour) => tile(neighbour)));
  const offer = (text, name) => element("button", { onclick: () => reply(name) }, `${text} `, element("bdi", {}, readable(name)));
  byId("doubt").replaceChildren(...(suspect ? [offer("Keep", suspect.label), offer("Change to", suspect.suggested)] : []));
  byId("reply").value = (suspect ? (answerOf(image) ?? suspect.suggested) : classOf(image)) ?? "";
  byId("reply").setSelectionRange(0, byId("reply").value.length);
}

// After the last run of answers.
function resume() {
  const answered = (image) => changes.has(keyOf("answer", image));
  ask(1 + queue().findLastIndex((image, place) => answered(image) && (place === 0 || answered(queue()[place - 1]))));
}

function reply(name) {
  giveClass("answer", [queue()[turn]], name);
  ask(turn + 1);
  byId("reply").focus({ preventScroll: true });
}

byId("reply").addEventListener("keydown", (event) => {
  const hot = event.altKey && classSlots[/^Digit([1-9])$/.exec(event.code)?.[1] - 1];
  if (hot) reply(hot);
  else if (event.key === "Enter" && !event.isComposing) reply(byId("reply").value);
  else if (event.key === "ArrowDown") ask(turn + 1);
  else if (event.key === "ArrowUp") ask(turn - 1);
  else return;
  event.preventDefault();
});
byId("reply").addEventListener("click", () => byId("reply").select()); // typing replaces the suggestion
byId("queue").addEventListener("change", resume);

listeners.push(() => {
  const buttons = classSlots.map((name, place) => {
    const key = place < HOT_KEYS ? element("kbd", {}, place + 1) : "";
    return name === null ? "" : element("button", { onclick: () => reply(name) }, key, element("bdi", {}, readable(name)));
  });
  byId("choices").replaceChildren(...buttons, element("button", { onclick: () => reply(NO_CLASS) }, "No class"));
});

for (const option of [...byId("queue").options]) if (!queues[option.value].length) option.remove();
if (byId("queue").options.length) resume();
else byId("questions").hidden = true;
