// What all templates share. Text from `data` is only ever placed, never evaluated.
#let data = json(bytes(sys.inputs.content))
#let (ink, grey, pale, accent) = ("#16202a", "#59636e", "#c9d0d6", "#0b5394").map(rgb)

#let styled(body) = {
  set text(font: data.fonts, size: 9pt, fill: ink, lang: "en", fallback: false)
  set par(leading: 0.5em, spacing: 0.6em)
  // Lets a name with no space in it run on to the next line.
  show regex("\S{48}"): it => it + box()
  body
}

#let on-paper(title, body) = {
  set document(title: title)
  let side = if data.paper == "a4" { 12mm } else { 14.95mm } // both leave 186 mm
  set page(paper: data.paper, margin: (x: side, y: 10mm))
  styled(body)
}

// Makes text smaller until it fits, so that nothing is lost and no page runs over.
#let fitted(size, body, least: 5pt) = layout(room => {
  let at(size) = block(width: room.width, text(size, body))
  let size = size
  while size > least and measure(at(size)).height > room.height { size = size * 0.92 }
  let ratio = room.height / calc.max(measure(at(size)).height, room.height)
  scale(ratio * 100%, origin: top + left, reflow: true, at(size))
})

#let drawn(svg, ..size) = image(bytes(svg), format: "svg", ..size)

#let small(body) = text(7.5pt, fill: grey, body)

// A box each, or a name or id that is written from the right would draw its neighbours in.
#let identity(sheet) = sheet.identity.map(box).join([ #h(0.2em)·#h(0.2em) ])
