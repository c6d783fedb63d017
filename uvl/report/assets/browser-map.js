// Every image as a dot on a canvas, which zooms, moves and selects.

const SPAN = 100000; // of the places
const MARGIN = 20;
const REACH = 12; // how near to a dot the pointer must be, in screen pixels
const SHORTEST_DRAG = 4;
const MOST_SIGNS = 60;
const MOST_BESIDE = 60; // of the selected images

const canvas = byId("canvas");
const tip = byId("tip");
let view = { zoom: 1, x: 0, y: 0 };
const fingers = new Map(); // the places of those on the canvas, by their numbers
let drag = null;
let drawing = false;

function projection() {
  const { zoom, x, y } = view;
  const [across, down] = [canvas.clientWidth, canvas.clientHeight].map((side) => (side - 2 * MARGIN) / SPAN);
  return (image) => {
    const [left, top] = data.places[image];
    return [(MARGIN + left * across) * zoom + x, (MARGIN + top * down) * zoom + y];
  };
}

function paint() {
  drawing = false;
  if (!canvas.clientWidth) return;
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  const onScreen = projection();
  const size = Math.min(12, Math.max(2, 260 * Math.sqrt(view.zoom / everyImage.length)));
  const style = getComputedStyle(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  members.forEach((images, cluster) => {
    pen.fillStyle = data.colours[cluster];
    for (const image of images) {
      const [x, y] = onScreen(image);
      pen.globalAlpha = !selection.size || selection.has(image) ? 0.85 : 0.15;
      pen.fillRect(x - size / 2, y - size / 2, size, size);
    }
  });
  Object.assign(pen, { globalAlpha: 1, font: "bold 15px system-ui", textAlign: "center", lineWidth: 4 });
  Object.assign(pen, { fillStyle: style.color, strokeStyle: style.getPropertyValue("--card"), lineJoin: "round" });
  members.slice(0, MOST_SIGNS).forEach(([image], cluster) => {
    if (image === undefined) return;
    const sign = readable(classOf(image) ?? `${cluster}`);
    pen.strokeText(sign, ...onScreen(image));
    pen.fillText(sign, ...onScreen(image));
  });
  if (drag && !drag.moves) {
    Object.assign(pen, { strokeStyle: style.color, lineWidth: 1 });
    pen.strokeRect(...drag.from, drag.to[0] - drag.from[0], drag.to[1] - drag.from[1]);
  }
}

function drawMap() {
  if (!drawing) requestAnimationFrame(paint);
  drawing = true;
}

function dotNear([x, y]) {
  const onScreen = projection();
  let [nearest, least] = [null, REACH ** 2];
  for (const image of everyImage) {
    const [left, top] = onScreen(image);
    const square = (left - x) ** 2 + (top - y) ** 2;
    if (square < least) [nearest, least] = [image, square];
  }
  return nearest;
}

function showTip(event) {
  const image = dotNear([event.offsetX, event.offsetY]);
  tip.hidden = image === null;
  if (tip.hidden) return;
  tip.children[0].replaceWith(thumbnail(image));
  tip.children[1].textContent = readable(data.names[image]);
  tip.children[2].textContent = readable(classOf(image) ?? `cluster ${data.clusters[image]}`);
  tip.style.left = `${Math.min(event.clientX + 16, innerWidth - tip.offsetWidth - 16)}px`;
  tip.style.top = `${Math.max(0, event.clientY - tip.offsetHeight - 16)}px`;
}

function endDrag({ from, to, moves, pinched }) {
  if (!pinched && Math.hypot(to[0] - from[0], to[1] - from[1]) < SHORTEST_DRAG) {
    const image = dotNear(to);
    return image === null ? select([]) : enlarge(image);
  }
  if (moves) return;
  const onScreen = projection();
  const inside = (place, axis) => (place - from[axis]) * (place - to[axis]) <= 0;
  const images = everyImage.filter((image) => onScreen(image).every(inside));
  openShelf({ title: "Selected on the map", images: () => images });
  select(images);
}

// The map follows the middle between two fingers, and their distance.
function pinch(finger, to) {
  const [from, other] = [fingers.get(finger), [...fingers].find(([number]) => number !== finger)[1]];
  const distance = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
  view.x += (to[0] - from[0]) / 2;
  view.y += (to[1] - from[1]) / 2;
  zoomAt(distance(to) / distance(from), (to[0] + other[0]) / 2, (to[1] + other[1]) / 2);
}

canvas.addEventListener("pointerdown", (event) => {
  const [at, touches] = [[event.offsetX, event.offsetY], event.pointerType === "touch"];
  if (touches) fingers.set(event.pointerId, at);
  drag = { from: at, to: at, moves: touches || event.shiftKey || event.button === 1, pinched: fingers.size > 1 };
  canvas.setPointerCapture(event.pointerId);
  tip.hidden = true;
});
canvas.addEventListener("pointermove", (event) => {
  if (!drag) return showTip(event);
  const [at, last] = [[event.offsetX, event.offsetY], fingers.get(event.pointerId) ?? drag.to];
  if (fingers.size > 1) pinch(event.pointerId, at);
  else if (drag.moves) Object.assign(view, { x: view.x + at[0] - last[0], y: view.y + at[1] - last[1] });
  if (fingers.size) fingers.set(event.pointerId, at);
  drag.to = at;
  drawMap();
});
for (const type of ["pointerup", "pointercancel"]) {
  canvas.addEventListener(type, (event) => {
    fingers.delete(event.pointerId);
    if (fingers.size) return;
    if (drag && type === "pointerup") endDrag(drag);
    drag = null;
    drawMap();
  });
}
canvas.addEventListener("pointerleave", () => (tip.hidden = true));
function zoomAt(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const zoom = Math.min(200, Math.max(1, view.zoom * factor));
  const around = (pointer, offset) => (zoom === 1 ? 0 : pointer - ((pointer - offset) * zoom) / view.zoom);
  view = { zoom, x: around(x, view.x), y: around(y, view.y) };
  drawMap();
}
canvas.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // the page scrolls; a pinch counts as Ctrl
  event.preventDefault();
  zoomAt(Math.exp(-Math.sign(event.deltaY) / 4), event.offsetX, event.offsetY);
}, { passive: false });
byId("zoom-in").addEventListener("click", () => zoomAt(1.5));
byId("zoom-out").addEventListener("click", () => zoomAt(1 / 1.5));
byId("whole-map").addEventListener("click", () => {
  view = { zoom: 1, x: 0, y: 0 };
  drawMap();
});
new ResizeObserver(drawMap).observe(canvas);
let drawnBeside = null;
listeners.push(drawMap, () => {
  const first = [...selection].slice(0, MOST_BESIDE);
  const rest = selection.size - first.length;
  byId("picked-count").textContent = selection.size ? `${counted(selection.size, "image")} selected${rest ? `; Browse shows the other ${rest.toLocaleString("en")}` : ""}` : "Drag over some dots to see their images.";
  if (drawnBeside !== `${first}`) byId("picked").replaceChildren(...first.map((image) => tile(image)));
  drawnBeside = `${first}`;
});
