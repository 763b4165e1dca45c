const filters = document.getElementById("filters");
const rows = document.querySelectorAll("a.row");
const pages = document.querySelectorAll("section");
const searchable = [];
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("input", () => {
  const outcome = filters.outcome.value;
  const wanted = plain(filters.search.value.trim());
  pages.forEach((page, n) => {
    const names = (part) => [...part.querySelectorAll("[data-search]")].map((name) => name.textContent);
    searchable[n] ??= plain([rows[n], page].flatMap(names).join("\n"));
    const shown = (!outcome || page.dataset.outcome === outcome) && searchable[n].includes(wanted);
    page.hidden = rows[n].hidden = !shown;
  });
  for (const batch of document.querySelectorAll(".batch")) {
    batch.hidden = !batch.querySelector(":scope > :not([hidden])");
  }
  document.getElementById("nothing").hidden = Boolean(document.querySelector(".batch:not([hidden])"));
});

document.querySelector("main").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  const page = target.closest("section");
  page.classList.add("printing");
  addEventListener("afterprint", () => page.classList.remove("printing"), { once: true });
  print();
});
