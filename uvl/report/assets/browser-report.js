// Starts the report, which also lists what may not belong.

const AT_FIRST = 12; // groups of one finding, until more are asked for

function showFinding(kind, { groups, note }) {
  const [size, cards, more] = byId(kind).querySelectorAll("small, .groups, .more");
  size.textContent = groups.length ? counted(groups.flat().length, "image") : "none";
  const showMore = (count) => {
    for (const group of groups.slice(cards.children.length, cards.children.length + count)) {
      const tiles = group.slice(0, AT_FIRST).map((image) => tile(image, note(image)));
      cards.append(element("div", { className: "group" }, ...tiles, group.length > AT_FIRST ? `and ${group.length - AT_FIRST} more` : ""));
    }
    more.hidden = cards.children.length === groups.length;
  };
  more.onclick = () => showMore(4 * AT_FIRST);
  showMore(AT_FIRST);
}

takeLabels(data.labels);
drawShelves();
for (const [kind, found] of Object.entries(findings)) showFinding(kind, found);
