// What the report and the letters share.
#let muted(body) = text(size: 8pt, fill: rgb("#566070"), body)

#let sheet(words, body) = {
  set document(title: words.title)
  set text(font: ("DejaVu Sans", "Noto Sans CJK JP"), size: 9.5pt, ligatures: false)
  set text(dir: if words.direction == "rtl" { rtl } else { ltr })
  set page(paper: "a4", margin: (x: 18mm, top: 18mm, bottom: 30mm))
  // A long word without spaces would otherwise run off the page.
  show regex("[!-~]{40,}"): word => word.text.clusters().map(box).join()
  body
}

// Each row is a label and its paragraphs.
#let facts(rows) = grid(
  columns: (34mm, 1fr), gutter: 2.5mm,
  ..rows.map(((label, lines)) => (muted(label), lines.map(line => [#line]).join(parbreak()))).flatten(),
)
