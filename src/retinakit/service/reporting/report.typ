#let report = json(bytes(sys.inputs.report))
#let words = report.words
#let muted(body) = text(size: 8pt, fill: rgb("#566070"), body)
#let tone = (refer: rgb("#a4262c"), cleared: rgb("#1d6b3a")).at(report.outcome, default: rgb("#8a5a00"))

#set document(title: words.title)
#set text(font: ("DejaVu Sans", "Noto Sans CJK JP"), size: 9.5pt, ligatures: false)
#set text(dir: if words.direction == "rtl" { rtl } else { ltr })
#set page(
  paper: "a4",
  margin: (x: 18mm, top: 18mm, bottom: 30mm),
  // A loose second page must still say whose it is.
  header: context if here().page() > 1 { muted[#words.patient: #report.patient] },
  footer: muted[#words.disclaimer \ Case #report.id #h(1fr) #context counter(page).display("1 / 1", both: true)],
)
// A long word without spaces would otherwise run off the page.
#show regex("[!-~]{40,}"): word => word.text.clusters().map(box).join()

#let facts(..rows) = grid(
  columns: (34mm, 1fr), gutter: 2.5mm,
  ..rows.pos().filter(row => row.at(1) not in ("", none)).map(row => (muted(row.at(0)), row.at(1))).flatten(),
)

= #words.title
#v(2mm)
#facts(
  (words.patient, report.patient),
  ("Name", report.name),
  (words.site, report.site),
  (words.visit, report.visit),
  ("Received", report.received),
  ("Clinic's note", report.clinic_note),
)

#block(width: 100%, inset: 4mm, above: 5mm, below: 5mm, stroke: (left: 3pt + tone), fill: tone.lighten(93%))[
  #text(size: 15pt, weight: "bold", fill: tone, report.headline)

  #report.standing

  #facts(
    ("Why", report.reason),
    (words.what_to_do, report.action),
    (words.by_when, if report.deadline != "" { strong(report.deadline) }),
    (words.findings, report.findings.map(((name, why)) => [#strong(name) \ #why]).join(parbreak())),
    (words.still_needed, report.eyes_wanted.join(", ")),
    ("Specialist's note", report.specialist_note),
  )
]

#for (photograph, pictures) in report.photographs.zip(report.pictures) {
  block(breakable: false, grid(
    columns: (52mm, 52mm, 1fr), gutter: 3mm,
    ..range(2).map(n => if n < pictures.len() { image(bytes(pictures.at(n)), width: 100%) } else { [] }),
    (
      strong(photograph.eye), ..photograph.findings, photograph.status, ..photograph.advice,
      if photograph.model != "" { muted[Screened with #photograph.model] },
    ).filter(line => line not in ("", none)).map(line => [#line]).join(parbreak()),
  ))
}
#if report.pictures.any(pictures => pictures.len() > 1) { muted(words.heatmap) }
