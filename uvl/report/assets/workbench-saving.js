// The bar at the foot of the page, and the file that takes the answers out of it.

// As `as_text` and `as_cell` write them, so that no spreadsheet takes a cell for a formula.
function answersText() {
  const formula = /^(?![+-]\d*\.?\d+$)["']*[=+\-@\uff1d\uff0b\uff0d\uff20]/;
  const cell = (name) => (formula.test(name) ? `'${name}` : name);
  const rows = [];
  for (const key of new Set([...applied.keys(), ...changes.keys()])) {
    const [[kind, subject], value] = [parts(key), said(key)];
    if (kind === "rename") rows.push(["", cell(value), "", kind, cell(subject)]);
    if (kind === "rename" || !imageOf.has(subject)) continue;
    const name = data.names[imageOf.get(subject)];
    const path = /^[\p{L}\p{N}_]/u.test(name) ? name : `./${name}`;
    if (!namesClass(key)) rows.push([path, "", subject, `${value ?? "reopen"} ${kind}`, ""]);
    else if (value === undefined) rows.push([path, "", subject, "remove", ""]);
    else rows.push([path, cell(value), subject, kind === "group" ? kind : "", ""]);
  }
  const lines = rows.map((row) => `${row.map((text) => `"${text.replaceAll('"', '""')}"`).join(",")}\n`);
  return `\ufeffpath,label,identity,action,was\n${lines.join("")}`;
}

// A browser saves a second file of one name under another, and the command would read the first.
// So the name follows from the content (by FNV-1a).
function fileName(text) {
  let hash = 0x811c9dc5;
  for (let place = 0; place < text.length; place++) hash = Math.imul(hash ^ text.charCodeAt(place), 0x01000193);
  return `answers-${(hash >>> 0).toString(36)}.csv`;
}

// The page holds no path, so it takes its folder from its own address, and quotes for that system.
function nextCommand(address, onWindows, file, saves) {
  const within = decodeURIComponent(address.pathname).replace(/\/[^/]*$/, "");
  const folder = onWindows ? (address.host ? `//${address.host}${within}` : within.slice(1)).replaceAll("/", "\\") : within;
  const next = /-\d+$/.test(folder) ? folder.replace(/\d+$/, (number) => BigInt(number) + BigInt(saves)) : `${folder}-${saves + 1}`;
  const quoted = (path) => {
    if (!onWindows) return `'${path.replaceAll("'", `'"'"'`)}'`;
    // Double quotes serve both cmd and PowerShell, but there PowerShell would expand these.
    return /[$`\u201c-\u201e]/.test(path) ? `'${path.replace(/['\u2018-\u201b]/g, "$&$&")}'` : `"${path}"`;
  };
  return `python -m uvl --from ${quoted(folder)} --answers ${file} --out ${quoted(next)}`;
}

function giveToSelection(name) {
  if (!selection.size) return;
  giveClass("answer", [...selection], name);
  select([]);
}

byId("give").addEventListener("submit", (event) => {
  event.preventDefault();
  if (!byId("class").value.trim()) return byId("class").focus();
  giveToSelection(byId("class").value);
  byId("class").value = "";
});
byId("no-class").addEventListener("click", () => giveToSelection(NO_CLASS));
byId("remove").addEventListener("click", () => giveToSelection(""));
byId("deselect").addEventListener("click", () => select([]));
byId("undo").addEventListener("click", () => undoable.length && change(undoable.pop(), true));
byId("save").addEventListener("click", () => {
  const text = answersText();
  const download = fileName(text);
  element("a", { href: URL.createObjectURL(new Blob([text], { type: "text/csv" })), download }).click();
  const files = [...new Set([...(changes.get("files saved") ?? []), download])]; // each gets its own --out
  changes.set("files saved", files);
  keep();
  for (const mention of byId("saved").querySelectorAll(".file")) mention.textContent = download;
  const onWindows = navigator.platform.startsWith("Win");
  byId("command")?.replaceChildren(nextCommand(location, onWindows, download, files.indexOf(download) + 1));
  byId("saved").hidden = false;
});

// A disabled control would lose the focus, so these only look it.
listeners.push(() => {
  byId("selected").textContent = `${counted(selection.size, "image")} selected`;
  for (const button of byId("give").querySelectorAll("button")) button.ariaDisabled = !selection.size;
  byId("undo").ariaDisabled = !undoable.length;
  const kinds = Map.groupBy(changes.keys(), (key) => parts(key)[0]);
  const number = (...of) => of.reduce((sum, kind) => sum + (kinds.get(kind)?.length ?? 0), 0);
  const [grouped, others] = [number("group"), number("rename", "duplicates", "flawed", "outliers")];
  const tally = [counted(number("answer"), "new answer")];
  if (grouped) tally.push(`${counted(grouped, "image")} named by cluster`);
  if (others) tally.push(counted(others, "other change"));
  byId("tally").textContent = tally.join(", ") + (stored ? "" : ". This browser cannot keep them: save before you leave");
  byId("save").disabled = !(number("answer") + grouped + others + applied.size);
  byId("classes").replaceChildren(...classNames().map((value) => element("option", { value })));
});
