// A summary sheet, and then each patient's page.
#import "sheet.typ": *
#show: on-paper.with("EcoRad tumour board pack")
#set page(foreground: context place(bottom + center, dy: -5mm, small[Page #here().page()]))

#text(16pt, strong[Tumour board]) #h(1fr) #text(11pt, fill: accent, strong[EcoRad board pack])

#data.sheets.len() #if data.sheets.len() == 1 [patient] else [patients] #h(1fr) Made #data.made

#v(1mm)
#strong(data.sheets.first().use)
#v(2mm)

#let figures(it) = if it.estimates == () {
  (table.cell(colspan: 2, block(height: 9mm, fitted(8pt, it.why.join(" ")))),)
} else {
  it.estimates.first().horizons.map(at => [#text(11pt, strong(at.value)) \ #small(at.limits)])
}

#table(
  columns: (1fr, 25mm, 38mm, 27mm, 27mm, 9mm), align: (x, _) => horizon + if x == 5 { right } else { left },
  inset: (x: 1mm, y: 1.5mm), stroke: (_, y) => (bottom: if y == 0 { 0.7pt + ink } else { 0.4pt + pale }),
  table.header(..("Patient", "Stage", "Result", "3-year survival", "5-year survival", "Page").map(strong)),
  ..for (number, it) in data.sheets.enumerate() {
    (
      table.cell(breakable: false, grid(rows: (4.5mm, 3mm), row-gutter: 1.2mm, align(horizon, fitted(10pt, strong(it.name))), fitted(8pt, identity(it)))),
      it.stage,
      {
        strong(it.headline)
        if it.estimates != () [\ #small(it.estimates.first().basis)]
        if "caution" in it [\ #text(7.5pt, strong(it.caution))]
      },
      ..figures(it),
      context {
        let place = query(<sheet>).at(number).location()
        link(place, str(place.page()))
      },
    )
  },
)
#let cautions = data.sheets.filter(it => it.estimates != ()).map(it => it.why).flatten().dedup()
#small[
  Cohort-based overall survival from surgery, with its 95% interval. Each page gives what it assumes.
  #cautions.join(" ")
]

#for it in data.sheets {
  pagebreak()
  [#metadata(none) <sheet>]
  sheet(it)
}
