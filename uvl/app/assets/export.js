// The form that exports the labelled images.

function fillExportForm() {
  const { split, split_by, files, clean } = parts.said.options;
  byId("split").value = Number((100 * (split ?? 0)).toPrecision(12));
  byId("split-by").value = split_by ?? "";
  byId("files").value = files ?? "";
  byId("clean").checked = clean;
}

byId("exporting").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (byId("write").ariaDisabled === "true") return;
  const split = Number((byId("split").value / 100).toPrecision(12)) || null;
  const options = { split, split_by: (split && byId("split-by").value) || null, files: byId("files").value || null, clean: byId("clean").checked };
  byId("write").ariaDisabled = true;
  tell("Exporting…");
  await lastStep;
  const reply = await request("export", options);
  byId("write").ariaDisabled = false;
  if (!reply) return;
  tell("Exported.");
  byId("facts").replaceChildren(...reply.facts.flatMap(([name, fact]) => [element("dt", {}, name), element("dd", {}, readable(fact))]));
});
watchers.said.push(() => {
  byId("behind").textContent = parts.said.isBehind ? "Your latest steps are not in the exports yet." : "";
  if (parts.said.isBehind) byId("facts").replaceChildren();
});
