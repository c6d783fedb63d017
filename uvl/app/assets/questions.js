// Asks about one image at a time: the questions, the audit, the suspects or the disagreements.

const QUEUES = {
  questions: {
    title: "Question",
    why: "This image is most worth an answer. Press a class's number, or type its name and Enter.",
    none: "Every image has an answer.",
    images: () => parts.advice?.questions,
  },
  audit: {
    title: "Check",
    why: "These images are a fair sample, and so measure how right the labels are. None may be skipped.",
    none: "There is nothing to check. An audit needs labels, and images that have no answer.",
    images: () => parts.advice?.audit,
  },
  suspects: {
    title: "Suspect label",
    why: "The other images speak against this one's given label.",
    none: "No given label is suspect.",
    images: () => parts.advice?.suspects.map(([image]) => image),
  },
  disagreements: {
    title: "Disagreement",
    why: "The authors answered this image differently. Your answer settles it.",
    none: "No authors disagree.",
    images: () => [...labels.disagreements.keys()].map((picture) => firstImages.get(picture)),
  },
};
for (const queue of Object.values(QUEUES)) Object.assign(queue, { asked: [], turn: 0, passed: new Set() });

const doubts = new Map(); // the class that was suggested for each suspect, answered or not
let queue = null;
let asked; // the image on screen
let suggested; // it stays while the image does, so that Enter gives what was read

function isOpen(image) {
  const picture = data.pictures[image];
  return queue === QUEUES.disagreements ? labels.disagreements.has(picture) : !labels.answers.has(picture);
}

const waiting = () => (queue.images() ?? []).filter(isOpen);

// A turn past those that were asked takes the next image. Skipped ones return when no other is left.
function ask(turn) {
  queue.turn = Math.max(0, Math.min(turn, queue.asked.length));
  if (!waiting().some((image) => !queue.passed.has(image))) queue.passed.clear();
  const [next, afterNext] = waiting().filter((image) => !queue.passed.has(image));
  if (queue.turn === queue.asked.length && next !== undefined) queue.asked.push(next);
  asked = queue.asked[queue.turn];
  suggested = undefined;
  byId("answering").hidden = asked === undefined;
  if (asked === undefined) byId("asked").replaceChildren();
  else {
    byId("asked-name").textContent = readable(data.names[asked]);
    showOriginal(byId("asked"), asked);
    byId("asked-like").replaceChildren(...data.neighbours[asked].map((neighbour) => tile(neighbour)));
  }
  if (afterNext !== undefined) for (const src of [thumbnailAddress(afterNext), originalAddress(afterNext)]) element("img", { src });
  drawQuestion();
}

function drawQuestion() {
  if (!queue) return;
  byId("why").textContent = asked !== undefined ? queue.why : queue.images() ? queue.none : "Choosing the images…";
  const number = queue === QUEUES.audit ? parts.said.checks + 1 : queue.turn + 1;
  const left = queue === QUEUES.suspects || queue === QUEUES.disagreements ? `, with ${waiting().length} left` : "";
  byId("turn").textContent = asked === undefined ? "" : isOpen(asked) ? `${queue.title} ${number}${left}` : "Answered already";
  byId("listing").hidden = queue !== QUEUES.questions;
  if (asked === undefined) return;
  const exists = (name) => name === NO_CLASS || classNames().includes(name);
  const doubt = queue === QUEUES.suspects && isOpen(asked) && doubts.get(asked);
  const isUndone = sourceOf(asked) === SOURCES.a && !labels.answers.has(data.pictures[asked]); // and not yet labelled anew
  if (!exists(suggested)) suggested = [doubt, !isUndone && classOf(asked)].find(exists);
  const given = labels.given.get(data.pictures[asked]);
  byId("accept").hidden = suggested === undefined;
  byId("accept").replaceChildren(element("kbd", {}, "Enter"), isolated(suggested ?? ""));
  byId("keep-label").hidden = !exists(given) || given === suggested;
  byId("keep-label").replaceChildren("Keep ", isolated(given ?? ""));
  byId("asked-facts").textContent = factsOf(asked);
  byId("skip").hidden = queue === QUEUES.audit && isOpen(asked);
  byId("earlier").ariaDisabled = !queue.turn;
}

function openQueue(chosen) {
  queue = chosen;
  if (!queue) return;
  const [last] = queue.asked.slice(-1);
  if (last !== undefined && isOpen(last) && !queue.passed.has(last)) queue.asked.pop();
  ask(queue.asked.length);
  if (matchMedia("(pointer: fine)").matches || !matchMedia("(pointer: coarse)").matches) byId("asked-class").focus();
}

// While an answer is on its way, the next image has not been seen, and so takes none.
function reply(option) {
  if (stepping || asked === undefined) return false;
  const own = queue;
  step("answer", { images: [asked], ...option, check: queue === QUEUES.audit }).then((taken) => taken && own === queue && ask(queue.turn + 1));
}

function skip() {
  if (stepping || asked === undefined || byId("skip").hidden) return;
  queue.passed.add(asked);
  ask(queue.turn + 1);
}

function returnTo(image) {
  byId("asked-class").value = ""; // it was typed for another
  byId("asked-class").dispatchEvent(new Event("input"));
  const turn = queue.asked.findLastIndex((earlier) => data.pictures[earlier] === data.pictures[image]);
  queue.asked = turn < 0 ? queue.asked : queue.asked.slice(0, turn + 1);
  if (turn < 0 && queue !== QUEUES.audit) queue.asked.splice(queue.turn, Infinity, image);
  ask(queue.asked.length - 1);
}

const chooseForAsked = chooser("asked", reply);
function questionKey(event) {
  const isFree = !event.target.matches("button, .tile, input") || (event.target === byId("asked-class") && !event.target.value.trim());
  if (isFree && event.key === "Enter") event.repeat || suggested === undefined || reply({ label: suggested });
  else if (!event.target.value && event.key === "ArrowDown") skip();
  else if (!event.target.value && event.key === "ArrowUp") stepping || ask(queue.turn - 1);
  else return chooseForAsked(event);
  event.preventDefault();
}

const clicks = {
  accept: () => reply({ label: suggested }),
  "keep-label": () => reply({ label: labels.given.get(data.pictures[asked]) }),
  earlier: () => ask(queue.turn - 1),
  skip,
};
for (const [id, act] of Object.entries(clicks)) Object.assign(byId(id), { onclick: once(act), onmousedown: (event) => event.preventDefault() });
byId("listing").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!(await step("add_classes", { text: byId("names").value }))) return;
  byId("names").value = "";
  byId("asked-class").focus();
});
const usualHint = byId("scarce").textContent;
watchers.advice.push(() => {
  for (const [image, name] of parts.advice.suspects) doubts.set(image, name);
  byId("scarce").textContent = parts.advice.scarce ? `So far, ${readable(parts.advice.scarce)}.` : usualHint;
  if (!queue || asked !== undefined) return;
  ask(queue.turn);
  if (document.activeElement !== byId("names")) openQueue(queue);
});
listeners.push(drawQuestion);
