// Labels as the CSV file that the commands read.

// Each label is { id, question, label, draw }. `chipKeys` is a map by id.
export function labelFile(labels, columns, chipKeys) {
  // A chip's questions may have been drawn in different ways, and then it gets a line for each way.
  const lines = new Map();
  for (const { id, question, label, draw } of labels) {
    const line = JSON.stringify([id, draw]);
    if (!lines.has(line)) lines.set(line, [id, ...columns.map(() => ""), draw ?? "", chipKeys.get(id) ?? ""]);
    lines.get(line)[1 + columns.indexOf(question)] = label;
  }
  const rows = [["id", ...columns, "draw", "chip_key"], ...lines.values()];
  const text = rows.map((row) => `${row.map(cellOf).join(",")}\r\n`).join("");
  return new Blob([`\ufeff${text}`], { type: "text/csv" });
}

// The apostrophe keeps a spreadsheet from running a cell as a formula.
function cellOf(text) {
  const defused = /^([=+@\t\r]|-.*[^\d.,])/.test(text) ? `'${text}` : text;
  return `"${defused.replaceAll('"', '""')}"`;
}
