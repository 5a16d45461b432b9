// The report's look. All its text comes as strings, which Typst never reads as markup.
#let blocks = json(bytes(sys.inputs.blocks))
#let (ink, faint, accent) = (rgb("#1c2730"), rgb("#55616b"), rgb("#1f6f8b"))

#set document(title: "Rescind privacy report")
// The Noto fonts are the system's, if it has them. Libertinus Serif comes with Typst. For a
// character that none of these has, Typst tries every other font.
#set text(
  font: ("Noto Sans", "Noto Sans Arabic", "Noto Sans Hebrew", "Libertinus Serif"),
  size: 9.5pt,
  fill: ink,
)
#set par(leading: 0.6em, spacing: 1em)
#set page(paper: "a4", margin: 2cm, footer: context text(8pt, faint)[
  Rescind privacy report #h(1fr) #counter(page).display("1 of 1", both: true)
])
#set heading(numbering: "1.1")
#show heading.where(level: 1): it => block(above: 2em, below: 1em, text(14pt, accent, it))
#show heading.where(level: 2): it => block(above: 1.6em, below: 0.8em, text(11pt, it))
#show regex("[0-9a-f]{32,}"): set text(font: "DejaVu Sans Mono", size: 7.5pt)
#show regex("\d{4}-\d\d-\d\d"): box
#set table(inset: (x: 4pt, y: 5pt), stroke: (x, y) => (bottom: 0.5pt + rgb("#d5dce1")))

#for (b, next) in blocks.zip(blocks.slice(1) + ((kind: none),)) {
  if b.kind == "title" {
    block(below: 1.2em, text(22pt, accent, weight: "bold", b.text))
  } else if b.kind == "section" {
    heading(level: 1, b.text)
  } else if b.kind == "subsection" {
    heading(level: 2, b.text)
  } else if b.kind == "text" {
    block(sticky: next.kind == "table", par(b.text))
  } else if b.kind == "warning" {
    block(width: 100%, inset: 8pt, fill: rgb("#fdf1ef"), stroke: (left: 2pt + rgb("#b3261e")), b.text)
  } else if b.kind == "facts" {
    let cells = b.rows.map(((name, value)) => (text(faint, name), value)).flatten()
    let charted = next.kind == "chart"
    block(sticky: charted, breakable: not charted, table(columns: (1fr, 3.2fr), ..cells))
  } else if b.kind == "table" {
    let count = b.widths.len()
    let widths = b.widths.map(width => width * 1fr)
    // A row and its note are one cell, so that no page ends between them. One that might not fit
    // on a page must be breakable, or its end would be cut off.
    let line(cells, fill: ink) = table.cell(breakable: cells.join().len() > 800, {
      set text(fill)
      grid(columns: widths, column-gutter: 8pt, ..cells.slice(0, count))
      if cells.len() > count and cells.last() != "" {
        show regex("(LATE|OVERDUE|YET TO CONFIRM|FLAGGED):"): set text(rgb("#b3261e"), weight: "bold")
        block(above: 0.7em, inset: (left: 1em), text(8pt, faint, cells.last()))
      }
    })
    set text(9pt)
    table(
      columns: 1fr,
      table.header(line(b.rows.first(), fill: faint)),
      ..b.rows.slice(1).map(line),
    )
  } else if b.kind == "caption" {
    block(sticky: true, above: 1.4em, text(weight: "bold", b.text))
  } else if b.kind == "figures" {
    set text(if b.rows.first().len() > 5 { 7.5pt } else { 9pt })
    table(
      columns: b.rows.first().len(),
      inset: (x: 4pt, y: 3pt),
      table.header(..b.rows.first().map(cell => text(faint, cell))),
      ..b.rows.slice(1).flatten(),
    )
  } else if b.kind == "chart" {
    image(bytes(b.text), format: "svg", width: 208pt, alt: b.at("alt", default: "A chart"))
  }
}
