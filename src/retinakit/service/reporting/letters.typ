#import "page.typ": facts, muted, sheet
#let content = json(bytes(sys.inputs.content))

#show: sheet.with(content.words)
#set page(margin: (x: 25mm, top: 25mm), footer: muted(content.words.disclaimer))

#for letter in content.letters {
  pagebreak(weak: true)
  text(size: 15pt, weight: "bold", letter.site)
  h(1fr)
  content.date
  parbreak()
  letter.letterhead
  line(length: 100%, stroke: 0.5pt + gray)
  facts(letter.about)
  v(8mm)
  set text(size: 11pt)
  letter.paragraphs.map(paragraph => [#paragraph]).join(parbreak())
  v(4mm)
  letter.site
}
