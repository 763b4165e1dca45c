"use strict";

const opinion = document.querySelector(".opinion");

// Findings. Only the ticked ones show until the search box is used.
const figures = [...document.querySelectorAll(".current")];
let selected = figures.find((figure) => figure.dataset.number === "1");

function select(figure) {
  selected = figure;
  for (const other of figures) other.classList.toggle("selected", other === figure);
}

function mark(box) {
  box.checked = true;
  for (const type of ["input", "change"]) box.dispatchEvent(new Event(type, { bubbles: true }));
}

// Without case, accents or punctuation, and with British and American spellings made one.
function wordsOf(text) {
  const plain = text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
  const spelt = plain.replace(/[ao]e/g, "e").replace(/our/g, "or").replace(/disk/g, "disc").replace(/fiber/g, "fibre");
  return spelt.split(/[^\p{L}\p{N}\p{M}]+/u).filter(Boolean);
}

// 0 for a name or an abbreviation in full, 1 for the starts of words, and otherwise undefined.
function closeness(label, typed) {
  const names = [label.textContent, ...label.control.dataset.synonyms.split(",")].map(wordsOf);
  if (names.some((name) => name.join(" ") === typed.join(" "))) return 0;
  const fits = (part, word) => word.startsWith(part) || (/[^\0-\u024f]/.test(part) && word.includes(part));
  if (names.some((name) => typed.every((part) => name.some((word) => fits(part, word))))) return 1;
}

for (const figure of figures) {
  const marks = figure.querySelector(".marks");
  const labels = [...marks.querySelectorAll("label")];
  const search = marks.querySelector("[type=search]");
  const hint = marks.querySelector(".hint");
  const filter = () => {
    const typed = wordsOf(search.value);
    const scores = labels.map((label) => (typed.length ? closeness(label, typed) : 1));
    const best = Math.min(...scores.map((score) => score ?? 2));
    const found = labels.filter((_, number) => scores[number] === best);
    for (const label of labels) {
      label.classList.toggle("unmatched", !found.includes(label));
      label.classList.toggle("first", found.length === 1 && found[0] === label);
    }
    hint.hidden = found.length > 0;
    hint.textContent = "No finding has that name. Use “Other disease”, with a note.";
    return found;
  };
  const close = () => {
    search.value = "";
    marks.classList.remove("open");
    filter();
  };
  figure.addEventListener("pointerdown", () => select(figure));
  figure.addEventListener("focusin", () => select(figure));
  search.addEventListener("focus", () => marks.classList.add("open"));
  search.addEventListener("input", filter);
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== "Escape") return;
    if (event.key === "Enter" && search.value.trim()) {
      // Enter never guesses among several findings, such as the grades that "DR" could mean.
      const found = filter();
      if (found.length > 1) Object.assign(hint, { hidden: false, textContent: "Type more, or choose one with Tab and Space:" });
      if (found.length !== 1) return event.stopPropagation(), event.preventDefault();
      mark(found[0].control);
    }
    close();
    search.blur();
  });
  document.addEventListener("click", (event) => marks.contains(event.target) || close());
  marks.addEventListener("change", ({ target }) => {
    if (!target.checked) return;
    const rivals = target.dataset.rivals.split(" ");
    for (const other of marks.querySelectorAll(":checked")) other.checked = !rivals.includes(other.value);
    hint.hidden = true;
  });
}
select(selected);

// The server works out the outcome, by the same code that will sign it.
const preview = document.getElementById("preview");
let asked = 0;
async function showOutcome() {
  const turn = ++asked;
  const answer = await post(`${opinion.action}/preview`, new FormData(opinion));
  const outcome = answer.response ? await answer.response.json() : { ...answer, refused: true };
  if (turn !== asked) return;
  preview.firstChild.textContent = outcome.refused ? "Cannot be signed yet: " : "You will sign: ";
  preview.lastChild.textContent = outcome.detail;
  preview.classList.toggle("bad", Boolean(outcome.refused || outcome.milder));
}
opinion.addEventListener("change", showOutcome);
window.addEventListener("pageshow", showOutcome);

// One earlier visit at a time lies beside today's, eye for eye.
const visit = document.getElementById("visit");
function showVisit() {
  for (const part of document.querySelectorAll("[data-visit]")) part.hidden = part.dataset.visit !== visit.value;
}
if (visit) showVisit();
visit?.addEventListener("change", () => {
  document.getElementById("visits").checked = true;
  showVisit();
});

const DECISION_KEYS = { u: "urgent", s: "semi-urgent", r: "routine" };

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter") {
    // Only the chord signs, and only once: a held key must not sign the next case unseen.
    if (target.matches("input, select") || event.ctrlKey || event.metaKey) event.preventDefault();
    if ((event.ctrlKey || event.metaKey) && !event.repeat) document.getElementById("sign").click();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const letter = key === "=" ? "+" : key.toLowerCase();
  if (target.name === "decision" && letter in DECISION_KEYS) {
    target.value = DECISION_KEYS[letter];
    for (const type of ["input", "change"]) target.dispatchEvent(new Event(type, { bubbles: true }));
    return event.preventDefault();
  }
  // The list of eyes keeps the shortcuts, or R for red-free would choose "Right eye".
  if (target.matches("textarea, [type=search], [name=decision]")) return;
  const numbered = figures.find((figure) => figure.dataset.number === key);
  const control = [...document.querySelectorAll("[data-key]")].find((c) => c.dataset.key === letter);
  if (control) control.click();
  else if (numbered) target.blur(), select(numbered), numbered.scrollIntoView({ block: "nearest" });
  else if (letter === "n") mark(selected.querySelector('[value="0.0"]'));
  else if (letter === "u") mark(selected.querySelector('[value="ungradable"]'));
  else if (letter === "f") selected.querySelector("[type=search]").focus();
  else if (letter === "v" && visit) {
    visit.selectedIndex = (visit.selectedIndex + 1) % visit.length;
    visit.dispatchEvent(new Event("change"));
  } else return;
  event.preventDefault();
});
