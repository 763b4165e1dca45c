const filters = document.getElementById("filters");
const rows = document.querySelectorAll("a.row");
const pages = document.querySelectorAll("section");
const searchable = [];

filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("input", () => {
  const outcome = filters.outcome.value;
  const wanted = filters.search.value.trim().toLowerCase();
  pages.forEach((page, n) => {
    const files = () => [...page.querySelectorAll("article p:last-child")].map((p) => p.lastChild.data);
    searchable[n] ??= `${rows[n].textContent} ${files()}`.toLowerCase();
    const shown = (!outcome || page.dataset.outcome === outcome) && searchable[n].includes(wanted);
    page.hidden = rows[n].hidden = !shown;
  });
  for (const batch of document.querySelectorAll(".batch")) {
    batch.hidden = !batch.querySelector(":scope > :not([hidden])");
  }
});

document.querySelector("main").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  const page = target.closest("section");
  page.classList.add("printing");
  addEventListener("afterprint", () => page.classList.remove("printing"), { once: true });
  print();
});
