// One patient's page. Rows of fixed height, and text that shrinks, keep it to one.
#import "common.typ": *

#let heading-of(sheet) = grid(
  columns: (1fr, auto), column-gutter: 5mm, rows: (7mm, 4mm), row-gutter: 2mm, align: (x, _) => (left, right).at(x),
  align(horizon, fitted(16pt, strong(sheet.name))),
  align(horizon, text(11pt, fill: accent, strong[EcoRad colorectal cancer report])),
  fitted(10pt, identity(sheet)),
  sheet.issued,
)

#let facts(sheet) = block(width: 100%, stroke: (top: 0.7pt + ink, bottom: 0.4pt + pale), inset: (y: 1.7mm),
  sheet.facts.map(((name, value)) => box[#small(name) #h(0.15em) #strong(value)]).join(h(1fr) + " "),
)

#let banner(line) = block(width: 100%, fill: ink, inset: 1.4mm, text(fill: white, strong(line)))

#let groups(sheet) = stack(spacing: 1.1mm,
  small[Risk of death within 3 years],
  grid(
    columns: 3, stroke: 0.4pt + ink, inset: (x: 1.6mm, y: 1.1mm), align: center,
    ..sheet.groups.map(each => grid.cell(
      fill: if each.own { accent },
      text(7.5pt, fill: if each.own { white } else { grey }, weight: if each.own { 700 } else { 400 })[
        #each.name \ #each.span
      ],
    )),
  ),
)

#let estimates(sheet) = grid(
  columns: (1fr, 35mm, 33mm), align: left + horizon, inset: (y: 1.6mm),
  stroke: (_, y) => if y > 0 { (top: 0.4pt + pale) },
  small[Overall survival (95% interval)], strong[At 3 years], strong[At 5 years],
  ..for (row, each) in sheet.estimates.enumerate() {
    let main = row == 0
    let name = text(weight: if main { 700 } else { 400 }, each.name)
    (if main [#name \ #small(each.basis)] else [#name #small(each.basis)],)
    for at in each.horizons {
      let long = at.value.len() > 3
      let size = if not main { 10pt } else if long { 13pt } else { 17pt }
      ([#text(size, weight: 700, fill: if main { accent } else { ink }, at.value) #box(text(7.5pt)[(#at.limits)])],)
    }
  },
)

#let verdict(sheet) = if sheet.estimates == () {
  v(5mm)
  text(22pt, strong(sheet.headline))
  v(2mm)
  block(height: if sheet.pictures == () { 150mm } else { 28mm }, fitted(12pt, {
    for line in sheet.why { par(line) }
    v(0.5em)
    for line in sheet.at("findings", default: ()) { par(text(0.85em, line)) }
  }))
} else {
  v(0.8mm)
  grid(
    columns: (1fr, 58mm), column-gutter: 5mm,
    stack(spacing: 2.4mm,
      grid(
        columns: (1fr, auto), align: horizon,
        stack(spacing: 2.6mm, text(22pt, strong(sheet.headline)), ..sheet.why), groups(sheet),
      ),
      estimates(sheet),
    ),
    stack(spacing: 2.2mm, strong[Of 100 such patients, about], drawn(sheet.hundred, width: 100%)),
  )
}

#let nomogram(part) = block(width: 100%, stroke: (top: 0.7pt + ink), inset: (top: 2.2mm), {
  [#strong[Nomogram] #h(0.4em) #small(part.caption)]
  v(2.6mm, weak: true)
  layout(room => {
    let whole = drawn(part.graphic, width: room.width)
    if measure(whole).height > 76mm { drawn(part.graphic, height: 76mm) } else { whole }
  })
})

#let panels(all, height) = block(width: 100%, stroke: (top: 0.7pt + ink), inset: (top: 2.2mm), grid(
  columns: all.map(each => each.at("width", default: 42) * 1fr),
  rows: (auto, height, 12mm), column-gutter: 3mm, row-gutter: 2mm,
  ..all.map(each => text(8.5pt, strong(each.title))),
  ..all.map(each => if each.graphic == none {
    block(width: 100%, height: 100%, stroke: (paint: grey, thickness: 0.4pt, dash: "dashed"), inset: 3mm,
      fitted(8.5pt, each.absent))
  } else {
    box(width: 100%, height: 100%, drawn(each.graphic, width: 100%, height: 100%, fit: "contain"))
  }),
  ..all.map(each => if "key" in each { drawn(each.key, width: 100%) } else { fitted(7.5pt, each.caption) }),
))

// A line for each remark if there is room, and running text if not.
#let remarks(sheet) = layout(room => {
  let parted(by) = grid(
    columns: (auto, 1fr), column-gutter: 2.5mm, row-gutter: 0.9em,
    ..for part in sheet.remarks { (strong(part.title), part.lines.join(by)) },
  )
  let listed = parted(linebreak())
  let fits = measure(block(width: room.width, text(8pt, listed))).height <= room.height
  fitted(8pt, if fits { listed } else { parted(" ") })
})

#let sheet(it) = {
  let shown = it.charts + it.pictures
  let parts = (
    heading-of(it),
    if it.facts == () { line(length: 100%, stroke: 0.7pt + ink) } else { facts(it) },
    ..it.banners.map(banner),
    verdict(it),
    if it.nomogram != none { nomogram(it.nomogram) },
    if shown != () { panels(shown, if it.nomogram == none { 60mm } else { 43mm }) },
  ).filter(each => each != none)
  block(height: 100%, breakable: false, grid(
    columns: 100%, rows: (auto,) * parts.len() + (1fr, auto), row-gutter: 2.4mm,
    ..parts,
    remarks(it),
    block(width: 100%, stroke: (top: 0.4pt + pale), inset: (top: 1.5mm))[
      #strong(it.use) #h(1fr) #small(it.uid)
    ],
  ))
}
