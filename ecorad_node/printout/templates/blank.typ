// A page for each of a model's nomograms.
#import "common.typ": *
#show: on-paper.with("EcoRad nomogram")

#for it in data.sheets {
  pagebreak(weak: true)
  block(height: 100%, grid(
    columns: 100%, rows: (8mm, auto, auto, 1fr, auto), row-gutter: 5mm,
    align(horizon, fitted(16pt, strong[Nomogram: #it.inputs])),
    block(width: 100%, stroke: (top: 0.7pt + ink), inset: (top: 6mm))[
      Patient #box(width: 2fr, stroke: (bottom: 0.4pt + ink)) #h(4mm)
      Date #box(width: 1fr, stroke: (bottom: 0.4pt + ink))
    ],
    drawn(it.graphic, width: 100%),
    pad(top: 5mm, fitted(10pt, list(spacing: 0.9em, ..it.lines))),
    strong(data.use),
  ))
}
