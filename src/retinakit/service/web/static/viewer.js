"use strict";

const MAX_ZOOM = 12;
const views = new Map();

// Zoom and pan. The heatmap shares the photograph's stage, so the two stay aligned.
for (const viewer of document.querySelectorAll(".viewer:has(.stage)")) {
  const stage = viewer.querySelector(".stage");
  let scale = 1, x = 0, y = 0;

  const move = (dx, dy) => {
    const within = (value, side) => Math.max(-side, Math.min(side, value));
    x = within(x + dx, (viewer.clientWidth * (scale - 1)) / 2);
    y = within(y + dy, (viewer.clientHeight * (scale - 1)) / 2);
    stage.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    viewer.classList.toggle("zoomed", scale > 1);
  };
  const zoom = (factor, pointer) => {
    const box = viewer.getBoundingClientRect();
    const atX = pointer ? pointer.clientX - box.left - box.width / 2 : 0;
    const atY = pointer ? pointer.clientY - box.top - box.height / 2 : 0;
    const growth = Math.max(1, Math.min(MAX_ZOOM, scale * factor)) / scale;
    scale *= growth;
    move((x - atX) * (growth - 1), (y - atY) * (growth - 1));
  };
  views.set(viewer, { zoom, pan: (across, down) => move(across * viewer.clientWidth, down * viewer.clientHeight) });

  viewer.addEventListener("dblclick", (event) => zoom(scale > 1 ? 0 : 3, event));
  viewer.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && scale === 1) return; // the page must still scroll
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), event);
  });
  const pointers = new Map();
  viewer.addEventListener("pointerdown", (event) => {
    viewer.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
  });
  viewer.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  viewer.addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    const other = [...pointers.values()].find((pointer) => pointer !== last);
    const gap = (from) => Math.hypot(from.clientX - other.clientX, from.clientY - other.clientY);
    if (other) zoom(gap(event) / (gap(last) || 1), other);
    else move(event.clientX - last.clientX, event.clientY - last.clientY);
    pointers.set(event.pointerId, event);
  });
}
for (const button of document.querySelectorAll("[data-zoom]")) {
  button.addEventListener("click", () => views.forEach(({ zoom }) => zoom(+button.dataset.zoom)));
}

// All photographs move together, so that an earlier visit stays in step with today's.
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
document.addEventListener("keydown", (event) => {
  const direction = ARROWS[event.key];
  if (!direction || event.altKey || event.target.matches("textarea, select, [type=search]")) return;
  if (!document.querySelector(".zoomed")) return; // the page must still scroll
  views.forEach(({ pan }) => pan(direction[0] / 8, direction[1] / 8));
  event.preventDefault();
});
