// The result on a viewer's dark screen: 1024 × 768 pixels.
#import "common.typ": *
#show: styled
#set page(width: 256mm, height: 192mm, margin: 7mm, fill: black)
#set text(15pt, fill: white)
#let it = data.sheet
#let (dim, bright) = (rgb("#b9c2cb"), rgb("#8fc7ff"))

#let estimates = grid(
  columns: (1fr, 70mm, 70mm), align: horizon, inset: (y: 2.1mm),
  stroke: (_, y) => if y > 0 { (top: 0.6pt + grey) },
  text(fill: dim)[Overall survival (95% interval)], [At 3 years], [At 5 years],
  ..for (row, each) in it.estimates.enumerate() {
    let style = if row == 0 { (size: 24pt, fill: bright) } else { (:) }
    ([#text(weight: if row == 0 { 700 } else { 400 }, each.name) #text(12pt, fill: dim, each.basis)],)
    each.horizons.map(at => [#text(weight: 700, ..style, at.value) #box(text(13pt, fill: dim)[(#at.limits)])])
  },
)

#let picture(each) = {
  let words(..parts) = fitted(12pt)[#strong(each.title) #parbreak() #text(fill: dim, parts.pos().join(" "))]
  if each.graphic == none { block(height: 74mm, words(each.absent, each.caption)) } else {
    grid(
      columns: (74mm, 1fr), rows: 74mm, column-gutter: 3mm,
      drawn(each.graphic, width: 100%, height: 100%, fit: "contain"), words(each.caption),
    )
  }
}

#block(height: 100%, grid(
  columns: 100%, rows: (auto, auto, 1fr, auto, auto), row-gutter: 3mm,
  grid(
    columns: (1fr, auto), rows: (8mm, 5mm), row-gutter: 2mm, column-gutter: 5mm, align: (x, _) => horizon + (left, right).at(x),
    fitted(20pt, strong(it.name)), text(fill: bright, strong[EcoRad colorectal cancer report]),
    fitted(14pt, identity(it)), text(14pt, it.issued),
  ),
  if it.banners == () { line(length: 100%, stroke: 0.6pt + grey) } else {
    block(width: 100%, fill: rgb("#ffd45e"), inset: 2mm, text(fill: black, strong(it.banners.join(" "))))
  },
  fitted(15pt, {
    block(above: 0mm, below: 4mm, inset: (top: 2mm))[#text(32pt, strong(it.headline)) #h(1fr) #text(1.2em, it.stage)]
    if it.estimates != () { estimates }
    for line in it.why + it.findings { par(line) }
    for part in it.remarks.filter(each => each.title == "Assumed") {
      par(text(0.8em, fill: dim)[Assumed: #part.lines.join(" ")])
    }
  }),
  grid(columns: (1fr, 1fr), column-gutter: 4mm, ..it.pictures.map(picture)),
  text(12pt)[#strong(it.use) #h(1fr) #if it.remarks != () { text(fill: dim)[The PDF in this study has the notes.] }],
))
