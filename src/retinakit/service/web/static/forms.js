"use strict";

// Sent from here, so that after a refusal or a dropped connection the chosen files are still there.
for (const form of document.querySelectorAll("form[data-in-place]")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const alert = form.querySelector("[role=alert]");
    const button = event.submitter ?? document.createElement("button");
    const label = button.textContent;
    alert.hidden = button.disabled = true;
    button.textContent = button.dataset.busy ?? label;
    try {
      const response = await fetch(form.action, {
        method: "POST",
        body: new FormData(form),
        headers: { Accept: "application/json" },
      });
      if (response.redirected) return location.assign(response.url);
      alert.textContent = (await response.json()).detail;
    } catch {
      alert.textContent = "No answer came from the server. Try again: sending twice does no harm.";
    }
    alert.hidden = button.disabled = false;
    button.textContent = label;
  });
}

for (const select of document.querySelectorAll("[data-submit]")) {
  select.addEventListener("change", () => select.form.requestSubmit());
}

// A file input forgets its files at each new choice, and photographs come one at a time.
for (const zone of document.querySelectorAll(".drop")) {
  const input = zone.querySelector("input");
  let files = [];

  const thumbnail = (file) => {
    const button = document.createElement("button");
    const image = new Image();
    image.alt = "";
    image.onerror = () => image.remove();
    image.src = URL.createObjectURL(file);
    button.type = "button";
    button.title = "Remove";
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
