#import "page.typ": facts, muted, sheet
#let report = json(bytes(sys.inputs.content))
#let words = report.words
#let tone = (refer: rgb("#a4262c"), cleared: rgb("#1d6b3a")).at(report.outcome, default: rgb("#8a5a00"))

#show: sheet.with(words)
#set page(
  // A loose second page must still say whose it is.
  header: context if here().page() > 1 { muted[#words.patient: #report.patient] },
  footer: muted[#words.disclaimer \ #report.id #h(1fr) #context counter(page).display("1 / 1", both: true)],
)

= #words.title
#v(2mm)
#facts(report.about)

#block(width: 100%, inset: 4mm, above: 5mm, below: 5mm, stroke: (left: 3pt + tone), fill: tone.lighten(93%))[
  #text(size: 15pt, weight: "bold", fill: tone, report.headline)

  #report.standing

  #facts(report.rows)
]

#for (photograph, pictures) in report.photographs.zip(report.pictures) {
  block(breakable: false, grid(
    columns: (52mm,) * calc.max(1, pictures.len()) + (1fr,), gutter: 3mm,
    ..if pictures == () { ([],) } else { pictures.map(picture => image(bytes(picture), width: 100%)) },
    (
      strong(photograph.eye), ..photograph.findings, photograph.status, ..photograph.advice,
      if photograph.model != "" { muted[#words.model: #photograph.model] },
    ).filter(line => line not in ("", none)).map(line => [#line]).join(parbreak()),
  ))
}
#if report.pictures.any(pictures => pictures.len() > 1) { muted(words.heatmap) }
