// The page of a result that has no charts: its text, and then each of its tables.

function date(nanoseconds) {
  return isKnown(nanoseconds) ? new Date(nanoseconds / 1e6).toISOString().slice(0, 23).replace('T', ' ') : UNKNOWN;
}

/** The documentation of tables and columns is Markdown. */
function withoutLinks(doc) {
  return doc.replace(/\[([^\]]*)\]\([^)]*\)/g, '$1');
}

function anyColumn({name, type, unit, is_date: isDate, doc}) {
  const hint = withoutLinks(doc) + (isDate ? ' In UTC.' : '');
  if (type !== 'integer' && type !== 'real') {
    return {...textColumn(name, row => row[name] === null ? null : String(row[name])), hint};
  }
  const plain = value => isKnown(value) ? String(value) : UNKNOWN;
  const format = isDate ? date : {ns: duration, bytes, fraction: percent, count}[unit] ?? plain;
  return numberColumn(name, format, row => row[name], '', hint);
}

function anyTableSection({name, doc, rows: total}, columns, rows) {
  const own = columns.filter(column => column.table === name).map(anyColumn);
  const table = new SortedTable('row', own, rows);
  table.element.classList.add('wide');
  const about = remark(withoutLinks(doc), leftOut(rows.length, total, 'first'));
  return section(`table-${name}`, name, rows.length > table.limit && table.searchBox(), about, table.element);
}

function anyTablesSections({about, tables, columns}, contents) {
  const shown = tables.filter(table => table.rows > 0 && table.name !== 'warnings');
  return [
    html('section', {id: 'text', 'aria-label': 'Result'}, html('pre', {}, about.text)),
    shown.map(table => anyTableSection(table, columns, contents[table.name])),
    warningsSection(contents.warnings ?? []),
  ];
}
