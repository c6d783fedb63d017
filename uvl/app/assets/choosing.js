// The ways to choose a class: a field that completes names, buttons, and the keys of the digits.

const MOST_OPTIONS = 8;
const MOST_BUTTONS = 40;
const plain = (text) => text.normalize().trim().replace(/\s+/g, " ");
const folded = (text) => (plain(text).length > 1 ? plain(text).toLowerCase() : plain(text));

// The first is what Enter takes. The start of a number completes nothing, since 1 is not 10.
function optionsFor(text) {
  const [names, wanted] = [[...classNames(), NO_CLASS], plain(text).toLowerCase()];
  if (!wanted) return [];
  const same = names.filter((name) => folded(name) === folded(text));
  const holding = names.filter((name) => !same.includes(name) && name.toLowerCase().includes(wanted));
  const starts = (name) => name.length > wanted.length && name.toLowerCase().startsWith(wanted) && !/^\d+$/.test(wanted);
  const known = (some) => some.slice(0, MOST_OPTIONS).map((label) => ({ label }));
  const made = same.length ? [] : [{ label: plain(text), new: true }];
  return [...known([...same, ...holding.filter(starts)]), ...made, ...known(holding.filter((name) => !starts(name)))];
}

// `choose` gets `{label, new}`, and returns false if it cannot take a class just now.
function completing(field, choose) {
  const list = element("div", { className: "options card", role: "listbox" });
  let [options, place, filled] = [[], 0, false];
  const draw = () => {
    field.ariaExpanded = options.length > 0;
    if (!options.length) return list.remove();
    const row = (option, number) => {
      const text = option.new ? ["New class: ", isolated(option.label)] : [isolated(option.label)];
      const onmousedown = (event) => (event.preventDefault(), take(option));
      return element("div", { role: "option", ariaSelected: number === place, onmousedown }, ...text);
    };
    list.replaceChildren(...options.map(row));
    (field.closest("dialog") ?? document.body).append(list);
    const box = field.getBoundingClientRect();
    const fitsBelow = box.bottom + list.offsetHeight < innerHeight;
    list.style.top = `${fitsBelow ? box.bottom : box.top - list.offsetHeight}px`;
    list.style.left = `${Math.min(box.left, innerWidth - list.offsetWidth)}px`;
  };
  const offer = (text) => {
    [options, place, filled] = [optionsFor(text), 0, false];
    draw();
  };
  const take = (option) => choose(option) === false || offer("");
  Object.assign(field, { role: "combobox", autocomplete: "off", spellcheck: false, autocapitalize: "off" });
  field.addEventListener("input", () => offer(field.value));
  field.addEventListener("blur", () => offer(""));
  field.addEventListener("click", () => field.select()); // so that typing replaces what it holds
  field.addEventListener("keydown", (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(options.length || (event.key === "Enter" && field.value.trim()))) return;
    if (!options.length) offer(field.value);
    if (event.key === "Enter") take(options[place]);
    else if (move) {
      const completes = !filled && move > 0 && options[0].label !== plain(field.value);
      place = (place + (completes ? 0 : move) + options.length) % options.length;
      [field.value, filled] = [options[place].label, true];
      draw();
    } else if (event.key === "Escape") offer((field.value = ""));
    else return;
    event.preventDefault();
    event.stopImmediatePropagation();
  });
  return field;
}

// The second click of a double click must not answer the image that the first has brought.
const once = (act) => (event) => event.detail > 1 || act();

// Gives a field and its buttons their work, and returns the function that handles a digit's key.
function chooser(name, choose) {
  const [field, buttons] = [byId(`${name}-class`), byId(`${name}-choices`)];
  const take = (option) => {
    const taken = choose(option);
    if (taken !== false) field.value = "";
    return taken;
  };
  completing(field, take);
  let drawn = null;
  watchers.said.push(() => {
    const classes = keyedClasses();
    if (drawn === (drawn = JSON.stringify(classes))) return;
    const button = ([label, key]) => {
      const hint = key ? element("kbd", {}, digitsAreNames() ? `Alt+${key}` : key) : "";
      const onmousedown = (event) => event.preventDefault(); // the keyboard stays where it is
      return element("button", { onclick: once(() => take({ label })), onmousedown }, hint, isolated(label));
    };
    buttons.replaceChildren(...classes.map(button));
  });
  return (event) => {
    const key = event.altKey ? (/^Digit(\d)$/.exec(event.code)?.[1] ?? { Minus: "-" }[event.code]) : !digitsAreNames() && event.key;
    const isFree = !event.target.matches("input, select") || (event.target === field && !field.value);
    const label = key && classNames().length && keyedClasses().find(([, own]) => own === key)?.[0];
    if (label && isFree) {
      event.preventDefault();
      if (!event.repeat) take({ label });
    } else if (/^\S$/u.test(event.key) && !event.altKey && !event.target.matches("input, select")) field.focus(); // and the letter lands there
  };
}

// The tenth class has the key 0. If a name starts with one of the keys, they all need Alt.
const keyedClasses = () => [...parts.said.classes.slice(0, MOST_BUTTONS).map(([name, key]) => [name, "1234567890"[key - 1]]), [NO_CLASS, "-"]];
const digitsAreNames = () => classNames().some((name) => /^[\d-]/.test(name));
