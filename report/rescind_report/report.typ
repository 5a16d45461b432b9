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
#set table(inset: (x: 4pt, y: 5pt), stroke: (x, y) => (bottom: 0.5pt + rgb("#d5dce1")))

#for (b, next) in blocks.zip(blocks.slice(1) + ((kind: none),)) {
  if b.kind == "title" {
    block(below: 1.2em, text(22pt, accent, weight: "bold", b.text))
  } else if b.kind == "section" {
    heading(level: 1, b.text)
  } else if b.kind == "subsection" {
    heading(level: 2, b.text)
  } else if b.kind == "text" {
    par(b.text)
  } else if b.kind == "warning" {
    block(width: 100%, inset: 8pt, fill: rgb("#fdf1ef"), stroke: (left: 2pt + rgb("#b3261e")), b.text)
  } else if b.kind == "facts" {
    let cells = b.rows.map(((name, value)) => (text(faint, name), value)).flatten()
    let charted = next.kind == "chart"
    block(sticky: charted, breakable: not charted, table(columns: (1fr, 3.2fr), ..cells))
  } else if b.kind == "table" {
    table(
      columns: b.widths.map(width => width * 1fr),
      table.header(..b.rows.first().map(name => text(faint, name))),
      ..b.rows.slice(1).flatten(),
    )
  } else if b.kind == "chart" {
    image(bytes(b.text), format: "svg", width: 62%, alt: "The running ε against the dataset's budget")
  }
}
