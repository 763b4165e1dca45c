"use strict";

const day = document.querySelector(".day");
const names = document.getElementById("names");
let chosen = []; // { path, file }
let asked = 0;

// The server reads the names, by the same code that will file the photographs.
async function showNames() {
  const turn = ++asked;
  names.replaceChildren();
  if (!chosen.length) return;
  const body = new FormData(day);
  body.set("paths", chosen.map(({ path }) => path.replace(/[\r\n]/g, " ")).join("\n"));
  const answer = await post("/folder/names", body);
  const table = await answer.response?.text();
  if (turn !== asked) return;
  if (!answer.response) return showReply(day, answer);
  day.querySelector(".reply").hidden = true;
  names.innerHTML = table;
}

async function filesIn(entry) {
  if (entry.isFile) {
    return [{ path: entry.fullPath.slice(1), file: await new Promise((...done) => entry.file(...done)) }];
  }
  const reader = entry.createReader();
  const found = [];
  // A folder is read a hundred entries at a time.
  for (let batch; (batch = await new Promise((...done) => reader.readEntries(...done))).length; ) {
    for (const child of batch) found.push(...(await filesIn(child)));
  }
  return found;
}

const input = day.querySelector("[type=file]");
input.addEventListener("change", () => {
  chosen = [...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));
  showNames();
});
input.addEventListener("drop", async (event) => {
  event.preventDefault();
  const dropped = [...event.dataTransfer.items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const lists = dropped.map(([entry, file]) => (entry ? filesIn(entry) : [{ path: file.name, file }]));
  chosen = (await Promise.all(lists)).flat();
  showNames();
});
day.elements.pattern.addEventListener("input", showNames);
// Enter in the pattern must not send what has not been checked.
day.elements.pattern.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());

// A visit at a time, so that one refusal or a cut connection costs only that visit.
day.addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = new FormData(day);
  const unsent = [...names.querySelectorAll("[data-group]:not([data-group='']):not(:has([data-case]))")];
  whileBusy(event.submitter, async () => {
    for (const group of new Set(unsent.map((row) => row.dataset.group))) {
      const rows = unsent.filter((row) => row.dataset.group === group);
      const body = new FormData();
      body.set("pattern", fields.get("pattern"));
      for (const { dataset } of rows) body.append("files", chosen[dataset.number].file, chosen[dataset.number].path);
      const answer = await post("/folder", body);
      if (answer.ended || answer.detail === texts.unreached) return showReply(day, answer);
      const outcome = await answer.response?.text();
      for (const row of rows) {
        const cell = row.querySelector(".result");
        cell.classList.toggle("ungraded", !outcome);
        if (outcome) cell.innerHTML = outcome;
        else cell.textContent = answer.detail;
      }
      // DICOM files go one by one, and a later one can change an earlier one's outcome.
      const link = rows[0].querySelector("[data-case]");
      for (const other of link ? names.querySelectorAll(`[data-case="${link.dataset.case}"]`) : []) {
        other.innerHTML = link.innerHTML;
      }
    }
    day.querySelector(".reply").hidden = true;
    event.submitter.hidden = unsent.every((row) => row.querySelector("[data-case]"));
  });
});
