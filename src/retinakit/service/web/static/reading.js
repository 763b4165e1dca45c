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
  views.set(viewer, zoom);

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
  button.addEventListener("click", () => views.forEach((zoom) => zoom(+button.dataset.zoom)));
}

// Findings. Only the ticked ones show until the search box is used.
const figures = [...document.querySelectorAll(".current")];
let selected = figures[0];

function select(figure) {
  selected = figure;
  for (const other of figures) other.classList.toggle("selected", other === figure);
}

function mark(box) {
  box.checked = true;
  box.dispatchEvent(new Event("change", { bubbles: true }));
}

for (const figure of figures) {
  const marks = figure.querySelector(".marks");
  const search = marks.querySelector("[type=search]");
  const filter = () => {
    for (const label of marks.querySelectorAll("label")) {
      const found = label.textContent.toLowerCase().includes(search.value.trim().toLowerCase());
      label.classList.toggle("unmatched", !found);
    }
  };
  const close = () => {
    search.value = "";
    marks.classList.remove("open");
    filter();
  };
  figure.addEventListener("pointerdown", () => select(figure));
  search.addEventListener("focus", () => marks.classList.add("open"));
  search.addEventListener("input", filter);
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== "Escape") return;
    const first = marks.querySelector("label:not(.unmatched) input");
    if (event.key === "Enter" && search.value.trim() && first) mark(first);
    close();
    search.blur();
  });
  document.addEventListener("click", (event) => marks.contains(event.target) || close());
  marks.addEventListener("change", ({ target }) => {
    if (!target.checked) return;
    for (const other of marks.querySelectorAll(":checked")) {
      if (other !== target && ("alone" in target.dataset || "alone" in other.dataset)) {
        other.checked = false;
      }
    }
  });
}
select(selected);

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter") {
    // Only the chord signs, and only once: a held key must not sign the next case unseen.
    if (target.matches("input") || event.ctrlKey || event.metaKey) event.preventDefault();
    if ((event.ctrlKey || event.metaKey) && !event.repeat) document.getElementById("sign").click();
    return;
  }
  // Not a select, where R for red-free would otherwise choose "Right eye".
  if (target.matches("textarea, [type=search]")) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const letter = key === "=" ? "+" : key.toLowerCase();
  const numbered = figures.find((figure) => figure.dataset.number === key);
  const control = [...document.querySelectorAll("[data-key]")].find((c) => c.dataset.key === letter);
  if (control) control.click();
  else if (numbered) select(numbered), numbered.scrollIntoView({ block: "nearest" });
  else if (letter === "n") mark(selected.querySelector('[value="0.0"]'));
  else if (letter === "u") mark(selected.querySelector('[value="ungradable"]'));
  else if (letter === "f") selected.querySelector("[type=search]").focus();
  else return;
  event.preventDefault();
});
