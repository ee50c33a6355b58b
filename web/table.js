// Tables that sort and search. Rows with a `parent` row make a tree.
//
// A column has a `title` and a `value(row)` to sort by. It may have a `format(value)`, or a
// `render(row)` for the whole cell, a `hint`, and a `style` of CSS classes. Columns of the styles
// `minor` and `lesser` give way on narrow screens.

function numberColumn(title, format, value, style = '', hint = null) {
  return {title, format, value, style, hint};
}

function timeColumn(title, value, style = '', hint = null) {
  return numberColumn(title, duration, value, style, hint);
}

function textColumn(title, value, style = 'words') {
  return {title, value, style, isText: true};
}

class SortedTable {
  /**
   * `options` may have `sortBy` (a column's title), `isAscending`, `limit` (rows at first) and
   * `isBlamed(row)`.
   */
  constructor(noun, columns, rows, options = {}) {
    Object.assign(this, {noun, columns, rows, limit: 15, isBlamed: () => false, query: ''}, options);
    this.children = new Map([[null, []], ...rows.map(row => [row, []])]);
    for (const row of rows) this.children.get(row.parent ?? null).push(row);
    this.isTree = rows.some(row => row.parent);
    this.open = this.openWhatFits();
    this.element = html('div', {class: 'list'});
    this.draw();
  }

  searchBox() {
    const search = event => {
      this.query = event.target.value.trim().toLowerCase();
      this.draw();
    };
    const label = `Search ${this.noun}s`;
    return html('input', {type: 'search', placeholder: label, 'aria-label': label, oninput: search});
  }

  openWhatFits() {
    const open = new Set();
    let level = this.children.get(null);
    for (let shown = level.length; level.length > 0;) {
      const next = level.flatMap(row => this.children.get(row));
      if ((shown += next.length) > this.limit) break;
      for (const row of level) open.add(row);
      level = next;
    }
    for (const row of this.rows.filter(this.isBlamed)) {
      for (let outer = row.parent; outer; outer = outer.parent) open.add(outer);
    }
    return open;
  }

  /** Unknown values go last, whichever the direction. */
  sorted(rows) {
    const column = this.columns.find(({title}) => title === this.sortBy);
    if (!column) return rows;
    const sign = this.isAscending ? 1 : -1;
    const collator = new Intl.Collator('en', {numeric: true});
    return [...rows].sort((first, second) => {
      const [a, b] = [column.value(first), column.value(second)];
      if (column.isText) return sign * collator.compare(a ?? '', b ?? '');
      return isKnown(a) && isKnown(b) ? sign * (a - b) : isKnown(b) - isKnown(a);
    });
  }

  /** The rows that match the search, with those around them. Null without a search. */
  found() {
    if (!this.query) return null;
    const found = new Set();
    for (const row of this.rows) {
      const name = this.columns[0].value(row);
      if (isKnown(name) ? String(name) !== this.query : !(name ?? '').toLowerCase().includes(this.query)) continue;
      for (let outer = row; outer; outer = outer.parent) found.add(outer);
    }
    return found;
  }

  visibleRows() {
    const found = this.found();
    const below = (parent, depth) => this.sorted(this.children.get(parent))
        .filter(row => !found || found.has(row))
        .flatMap(row => [{row, depth}, ...(found || this.open.has(row) ? below(row, depth + 1) : [])]);
    return below(null, 0);
  }

  /** `focus` picks the element that takes the place of the one that was used. */
  draw(focus = null) {
    const rows = this.visibleRows();
    const showMore = () => {
      const next = this.limit;
      this.limit = Math.max(100, 4 * this.limit);
      this.draw(`tbody tr:nth-child(${next + 1})`);
    };
    const hidden = rows.length - this.limit;
    const head = html('thead', {}, html('tr', {}, this.columns.map(this.heading, this)));
    const body = html('tbody', {}, rows.slice(0, this.limit).map(this.line, this));
    replace(
        this.element, html('table', {'aria-label': `${this.noun}s`}, head, body),
        rows.length === 0 && remark(`No ${this.noun} matches.`),
        hidden > 0 && html('button', {class: 'more', onclick: showMore}, `Show more (${count(hidden)} left)`));
    if (focus) this.element.querySelector(focus)?.focus({preventScroll: true});
  }

  heading(column, index) {
    const isSorted = column.title === this.sortBy;
    const sort = () => {
      this.isAscending = isSorted ? !this.isAscending : column.isText || index === 0;
      this.sortBy = column.title;
      this.draw(`th:nth-child(${index + 1}) button`);
    };
    const direction = this.isAscending ? 'ascending' : 'descending';
    return html(
        'th', {scope: 'col', class: column.style, title: column.hint, 'aria-sort': isSorted ? direction : null},
        column.value ? html('button', {onclick: sort}, column.title) : column.title);
  }

  line({row, depth}, place) {
    const cells = this.columns.map(column => this.cell(column, row));
    if (this.isTree) {
      cells[0].prepend(this.twist(row, place));
      cells[0].style.paddingLeft = `min(${16 * depth}px, ${2 * depth}vw, 16vw)`;
    }
    return html('tr', {class: this.isBlamed(row) ? 'blamed' : null, tabindex: -1}, cells);
  }

  cell(column, row) {
    const value = column.value?.(row);
    const content = column.render?.(row) ?? column.format?.(value) ?? value ?? UNKNOWN;
    const exact = column.format === duration && isKnown(value) ? `${count(Math.round(value))} ns` : null;
    const cell = html('td', {class: column.style, title: column.isText ? value : exact}, content);
    // A phone has no hovering to show the rest of a long name.
    if (column.isText) cell.addEventListener('click', () => cell.classList.toggle('whole'));
    return cell;
  }

  twist(row, place) {
    if (this.query || this.children.get(row).length === 0) return html('span', {class: 'twist'});
    const toggle = event => {
      event.stopPropagation();
      if (!this.open.delete(row)) this.open.add(row);
      this.draw(`tbody tr:nth-child(${place + 1}) .twist`);
    };
    const label = `What is inside ${this.columns[0].value(row)}`;
    return html('button', {class: 'twist', 'aria-expanded': this.open.has(row), 'aria-label': label, onclick: toggle});
  }
}
