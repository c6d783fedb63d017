// Sends steps to the server, and keeps this tab's state in step with it. No label is made here.

const PATIENCE = 30_000; // milliseconds; the server answers a wait for news in half of that
const PAUSE = 1500;
const parts = {}; // of the state, by their names
const versions = {};
const watchers = { said: [], labels: [], advice: [] };
let stepping = false;

const classNames = () => parts.said.classes.map(([name]) => name);
const address = (path) => `${path}?${new URLSearchParams({ ...versions, edition: data.edition })}`;

function takeState({ edition, parts: news, progress }) {
  if (edition !== data.edition) return reloadAtAPause();
  const names = Object.keys(news).filter((name) => news[name][0] > (versions[name] ?? 0));
  for (const name of names) [versions[name], parts[name]] = news[name];
  if (names.includes("labels")) {
    takeLabels(parts.labels);
    labels.leftOut = new Map(parts.labels.leftOut);
    labels.groups = new Map(parts.labels.groups.flatMap(([name, size, pictures]) => pictures.map((picture) => [picture, { name, size }])));
  }
  labels.answers = new Map(parts.said.answers);
  labels.disagreements = new Map(parts.said.disagreements);
  for (const name of Object.keys(watchers)) if (names.includes(name)) for (const watcher of watchers[name]) watcher();
  byId("progress").hidden = !progress;
  byId("progress-text").textContent = progress?.text ?? "";
  typeof progress?.share === "number" ? (byId("progress-bar").value = progress.share) : byId("progress-bar").removeAttribute("value");
  if (names.length) redraw();
}

// The whole folder has been sorted. Keys that are on their way must not answer another image.
let reloading = null;
function reloadAtAPause() {
  if (!byId("sorted").open) byId("sorted").showModal();
  history.replaceState({ asked: data.names[asked] }, "");
  reloading ??= setTimeout(() => location.reload(), PAUSE);
}

function tell(message, isFault = false) {
  for (const place of [byId("message"), byId("large-message")]) place.textContent = place.title = isFault ? "" : message;
  byId("notice").textContent = isFault ? message : parts.notice;
  byId("notice").hidden = !byId("notice").textContent;
  if (isFault) byId("large-message").textContent = message;
}

function showGone() {
  if (!byId("gone").open) byId("gone").showModal();
}

// Gives the server's reply, or nothing if it has refused or is gone.
async function request(path, content, signal) {
  if (byId("gone").open) return;
  try {
    const response = await fetch(address(path), { method: "POST", body: content instanceof Blob ? content : JSON.stringify(content), signal });
    if (response.status === 409) return reloadAtAPause();
    if (!response.ok) return tell(`Not done: ${await response.text()}.`, true);
    const reply = await response.json();
    takeState(reply.state);
    return reply;
  } catch (fault) {
    if (!(fault instanceof TypeError || fault instanceof DOMException)) throw fault;
    showGone();
  }
}

// Steps go one after the other, in the order in which they were taken.
let lastStep = Promise.resolve();
function step(deed, details = {}) {
  stepping = true;
  const taken = (lastStep = lastStep.then(async () => {
    const reply = await request("step", { do: deed, ...details }, AbortSignal.timeout(PATIENCE));
    if (reply) tell(reply.message);
    if (taken === lastStep) stepping = false;
    return reply;
  }));
  return taken;
}

async function listen() {
  for (;;) {
    let state = null;
    try {
      const response = await fetch(byId("gone").open ? "state" : address("state"), { signal: AbortSignal.timeout(PATIENCE) });
      if (response.ok) state = await response.json();
    } catch {
      // The page says so below.
    }
    if (state) {
      byId("gone").close();
      takeState(state);
      if (reloading) return;
    } else {
      await new Promise((resume) => setTimeout(resume, byId("gone").open ? 2000 : 200)); // leaving the page fails a request too
      showGone();
    }
  }
}

byId("gone").addEventListener("cancel", (event) => event.preventDefault());
addEventListener("keydown", (event) => {
  if (reloading) {
    clearTimeout(reloading);
    reloading = setTimeout(() => location.reload(), PAUSE);
  } else if (!byId("gone").open || event.key.startsWith("F") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}, true);
