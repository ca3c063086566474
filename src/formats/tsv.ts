/** A line of a table with tabs, whose cells are quoted as in CSV where a reader would otherwise misread them. */
export function tsvLine(cells: readonly (string | number)[]): string {
  const quoted = (cell: string): string => (/["\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  return `${cells.map(String).map(quoted).join('\t')}\n`;
}
