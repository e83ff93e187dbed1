// Every measurement in the paper is read from results/ here.

#let findings = json("/results/claims/claims.json")
#let (claims, tails, theory, survey) = findings

// Returns the pipe tables of a Markdown file, each as an array of dictionaries by heading.
#let read-markdown-tables(path) = {
  let split-cells(line) = line.split("|").slice(1, -1).map(str.trim)
  read(path)
    .split("\n\n")
    .map(block => block.split("\n").filter(line => line.starts-with("|")))
    .filter(lines => lines.len() > 2)
    .map(lines => {
      let headings = split-cells(lines.first())
      lines.slice(2).map(line => headings.zip(split-cells(line)).to-dict())
    })
}

#let (tuning-tails, held-out-tails, ..) = read-markdown-tables("/results/tail-benchmark.md")
#let (corpus-by-model, corpus-by-metric, tables-by-model, ..) = read-markdown-tables(
  "/results/pilot-benchmark.md",
)
#let (public-curves, ..) = read-markdown-tables("/results/forecast-benchmark.md")
#let (selection, rare-selection, ..) = read-markdown-tables("/results/selection-benchmark.md")
#let laws = csv("/results/paper/laws.csv", row-type: dictionary)

// Returns the cell under `heading` in the row whose first cells are `key`, a string or an array.
#let get-cell(rows, key, heading) = {
  let keys = if type(key) == array { key } else { (key,) }
  rows.find(row => row.values().slice(0, keys.len()) == keys).at(heading)
}

#let format-fixed(value, digits) = {
  let (whole, ..rest) = str(calc.round(float(value), digits: digits)).split(".")
  let fraction = rest.at(0, default: "")
  whole + "." + fraction + "0" * (digits - fraction.len())
}

// Formats a parameter of a row of `scaling table`, with a dagger if it is not identified.
#let format-parameter(row, name, digits) = {
  let (value, low, high) = ("", "_low", "_high").map(end => format-fixed(row.at(name + end), digits))
  let mark = if row.at(name + "_identified") == "True" { "" } else { "†" }
  value + mark + " (" + low + " to " + high + ")"
}

#let law-rows = laws.map(row => (
  "Study": row.study,
  "Metric": row.metric,
  "Exponent": format-parameter(row, "exponent", 2),
  "Asymptote": format-parameter(row, "asymptote", 3),
  "Positive weight": format-parameter(row, "weight_pos", 2),
  "Error": format-fixed(row.logit_error_law, 2),
  "pow3": format-fixed(row.logit_error_pow3, 2),
  "Last": format-fixed(row.logit_error_constant, 2),
))

#let show-table(rows, caption, columns: none) = figure(
  {
    set text(size: 8.5pt)
    set par(justify: false)
    show regex("-0\."): "−0."
    show regex("\(\S+ to \S+\)"): box
    let headings = rows.first().keys()
    table(
      columns: if columns == none { headings.len() } else { columns },
      align: left,
      stroke: none,
      inset: (x: 4pt, y: 2.5pt),
      table.hline(),
      table.header(..headings.map(heading => strong(heading.replace("_", " ")))),
      table.hline(stroke: 0.5pt),
      ..rows.map(row => row.values()).flatten(),
      table.hline(),
    )
  },
  caption: caption,
)

// A figure that `scaling figure --size page` wrote.
#let show-figure(name, caption) = figure(
  image("/results/paper/" + name + ".svg", width: 100%),
  caption: caption,
)

// A chart of `scaling.charts`, scaled so that its 11-pixel labels are 7.5 points if it fits.
#let show-claim-chart(name, caption) = figure(
  layout(region => {
    let path = "/results/claims/" + name + ".svg"
    let pixel-width = float(xml(path).first().attrs.width)
    image(path, width: calc.min(region.width, pixel-width * 7.5pt / 11))
  }),
  caption: caption,
)

#let show-verdict(name) = {
  let claim = claims.at(name)
  par[*#name: #claim.verdict.* #emph(claim.claim) #claim.evidence]
}
