"use strict";

const texts = document.body.dataset;

// Posts from the page, so that what was typed or chosen is still there after a refusal.
// Gives { response } on success, and otherwise what the server said: { detail, answers, stale }.
async function post(address, body) {
  const headers = { Accept: "application/json" };
  try {
    if (texts.user) {
      // After logging in again the form needs a new token, but it must be the same person's.
      const session = await fetch("/session", { headers });
      const { user, csrf } = await session.json();
      if (session.status >= 500) return { detail: texts.unreached };
      if (user !== texts.user) return { detail: texts.ended, ended: true };
      for (const field of document.querySelectorAll("[name=csrf]")) field.value = csrf;
      body.set("csrf", csrf);
    }
    const response = await fetch(address, { method: "POST", body, headers });
    if (response.status === 401) return { detail: texts.ended, ended: true };
    return response.ok ? { response } : await response.json();
  } catch {
    return { detail: texts.unreached };
  }
}

function showReply(form, { detail, answers = {}, ended }) {
  const reply = form.querySelector(".reply");
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  reply.replaceChildren(element("p", { textContent: detail }));
  for (const [value, textContent] of Object.entries(answers)) {
    reply.append(element("button", { name: "answer", value, textContent }));
  }
  if (ended) reply.append(element("a", { href: "/login", target: "_blank", textContent: texts.logIn }));
  reply.classList.toggle("bad", !Object.keys(answers).length);
  reply.hidden = false;
  reply.scrollIntoView({ block: "nearest" });
}

async function whileBusy(button, work) {
  const label = [...button.childNodes];
  button.disabled = true;
  if (button.dataset.busy) button.textContent = button.dataset.busy;
  await work();
  button.disabled = false;
  button.replaceChildren(...label);
}

for (const form of document.querySelectorAll("form[data-in-place]")) {
  const reply = form.querySelector(".reply");
  // An answer is to the question about what was entered then.
  form.addEventListener("input", () => reply.querySelector("button") && (reply.hidden = true));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const body = new FormData(form, event.submitter);
    whileBusy(event.submitter ?? document.createElement("button"), async () => {
      const answer = await post(form.action, body);
      if (answer.response) location.assign(answer.response.url);
      // The server answers with the case as it now is, and with what this reader changed.
      else if (answer.stale && form.elements.shown) form.submit();
      else showReply(form, answer);
    });
  });
}

// A page that answered a form: a reload or Back then gets the page, and does not post again.
const address = document.querySelector("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address);

if (document.querySelector("[data-reload]")) {
  const waiting = setInterval(() => location.reload(), 5000);
  document.addEventListener("input", () => clearInterval(waiting));
}

// A file input forgets its files at each new choice, and photographs come one at a time.
for (const zone of document.querySelectorAll(".eye-files")) {
  const input = zone.querySelector("input");
  let files = [];

  const thumbnail = (file) => {
    const button = document.createElement("button");
    const image = new Image();
    image.alt = "";
    image.onerror = () => image.remove();
    image.src = URL.createObjectURL(file);
    button.type = "button";
    button.title = texts.remove;
    button.append(image, `${file.name} ×`);
    button.addEventListener("click", (event) => {
      event.preventDefault();
      keep(files.filter((other) => other !== file));
    });
    return button;
  };
  const keep = (kept) => {
    const transfer = new DataTransfer();
    for (const file of (files = kept)) transfer.items.add(file);
    input.files = transfer.files;
    zone.querySelector(".chosen").replaceChildren(...files.map(thumbnail));
  };

  input.addEventListener("change", () => keep([...files, ...input.files]));
  zone.addEventListener("dragover", (event) => event.preventDefault());
  zone.addEventListener("drop", (event) => {
    event.preventDefault();
    keep([...files, ...event.dataTransfer.files]);
  });
  keep([]); // files that the browser restored on "back" could be the last patient's
}
