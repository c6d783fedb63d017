// What may not belong, and what the exports are to do with it.

const AT_FIRST = 12; // groups of one finding, until more are asked for
const VERDICTS = { keep: "Keep", drop: "Drop", dismiss: "Dismiss" };

const kept = new Set(data.kept);
const single = (images) => images.map((image) => [image]);
const findings = {
  duplicates: {
    title: "Duplicates",
    groups: [...Map.groupBy(everyImage.filter((image) => data.duplicateGroups[image] >= 0), (image) => data.duplicateGroups[image]).values()],
    about: (image) => `group ${data.duplicateGroups[image]}${kept.has(image) ? ", the best" : ""}`,
    usual: () => "drop",
  },
  flawed: {
    title: "Blank or blurred",
    groups: single(everyImage.filter((image) => data.flaws[image])),
    about: (image) => data.flaws[image],
    usual: (image) => (data.flaws[image] === "blank" ? "drop" : "keep"),
  },
  outliers: {
    title: "Outliers",
    groups: single(data.outliers.toSorted((a, b) => data.outlierScores[b] - data.outlierScores[a])),
    about: (image) => `score ${data.outlierScores[image].toFixed(2)}`,
    usual: () => "keep",
  },
};

function verdictButtons(kind, images, suffix = "") {
  return Object.entries(VERDICTS).map(([verdict, text]) => {
    const button = element("button", { onclick: () => say(kind, images(), verdict) }, text + suffix);
    button.dataset.verdict = verdict;
    return button;
  });
}

function showFinding(kind, { title, groups, about, usual }) {
  const verdictOf = (image) => said(keyOf(kind, image)) ?? usual(image);
  const wasDismissed = (group) => group.every((image) => applied.get(keyOf(kind, image)) === "dismiss");
  const open = groups.filter((group) => !wasDismissed(group));
  let listed = [...open];
  const shelf = { title, images: open.flat(), note: about };
  const [size, tools, cards, more] = byId(kind).querySelectorAll("small, .tools, .groups, .more");
  const dismissed = groups.length - open.length;
  size.textContent = (shelf.images.length ? counted(shelf.images.length, "image") : "none") + (dismissed ? `, and ${dismissed} dismissed` : "");
  const browse = element("button", {}, "Browse");
  browse.onclick = () => {
    openShelf(shelf);
    byId("browse").scrollIntoView();
  };
  if (open.length) tools.append(...verdictButtons(kind, () => open.flat(), " all"), browse);

  const mark = () => {
    for (const card of cards.children) {
      card.dataset.verdict = verdictOf(card.group[0]);
      for (const button of card.querySelectorAll("button")) button.ariaPressed = button.dataset.verdict === card.dataset.verdict;
      for (const cell of card.querySelectorAll(".tile")) {
        const spared = kind === "duplicates" && kept.has(Number(cell.dataset.image));
        cell.classList.toggle("dropped", card.dataset.verdict === "drop" && !spared);
      }
    }
  };
  const showMore = (count) => {
    for (const group of listed.slice(cards.children.length, cards.children.length + count)) {
      const tiles = element("div", { className: "row" }, ...group.slice(0, AT_FIRST).map((image) => tile(image, about(image))));
      if (group.length > AT_FIRST) tiles.append(`and ${group.length - AT_FIRST} more`);
      cards.append(element("div", { className: "group", group }, tiles, element("div", { className: "verdicts" }, ...verdictButtons(kind, () => group))));
    }
    more.hidden = cards.children.length === groups.length;
    more.textContent = cards.children.length < listed.length ? "Show more" : "Show the dismissed";
    mark();
  };
  more.onclick = () => {
    if (cards.children.length === listed.length) listed = [...open, ...groups.filter(wasDismissed)];
    showMore(4 * AT_FIRST);
  };
  showMore(AT_FIRST);
  listeners.push(mark);
  byId("shelves").append(shelfRow(shelf));
}

byId("shelves").append(heading("May not belong"));
for (const [kind, found] of Object.entries(findings)) showFinding(kind, found);
