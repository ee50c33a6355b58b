// Ranks against steps. A cell that stands for several spots shows the one that stands out most.

/** From less than the peers, through the same, to more. The lower half serves absolute times. */
const RAMPS = {
  light: [[24, 90, 157], [133, 182, 224], [238, 240, 243], [248, 178, 98], [168, 56, 0]],
  dark: [[122, 192, 255], [44, 98, 148], [38, 43, 52], [160, 94, 26], [255, 190, 110]],
};

/** `share` is from -1 to 1. */
function heatColour(share) {
  const ramp = RAMPS[theme.isDark() ? 'dark' : 'light'];
  const at = 2 * (1 + Math.max(-1, Math.min(1, share)));
  const from = Math.min(3, Math.floor(at));
  return `rgb(${ramp[from].map((low, i) => Math.round(low + (ramp[from + 1][i] - low) * (at - from)))})`;
}

class HeatMap {
  static LEFT = 64;
  static BOTTOM = 22;
  /** So many rows or columns are always in view. */
  static FEWEST = 8;

  /** It shows the same figure as `other`, if there is one and this run has that. */
  constructor(run, other = null) {
    this.run = run;
    this.spots = new Spots(run);
    this.isRelative = run.means.length > 1 && (other?.isRelative ?? true);
    this.layer = this.spots.layers.find(({title}) => title === other?.layer.title) ?? this.spots.layers[0];
    this.spot = null;
    /** The part that is shown, as the first bin and the number of bins, down and across. */
    this.whole = {top: 0, rows: Math.ceil(run.means.length / run.heat_map.ranks_per_row), left: 0, columns: Math.max(1, run.columns.length)};
    this.view = this.whole;

    this.canvas = html('canvas');
    this.picked = html('div', {class: 'picked'});
    this.key = html('div', {class: 'legend'});
    this.explanation = remark();
    this.readout = html('p', {class: 'readout'});
    this.detail = html('div', {id: 'detail', 'aria-live': 'polite'});
    this.map = html('div', {
      class: 'map',
      tabindex: 0,
      role: 'group',
      'aria-label': 'Heat map of ranks and steps. The arrow keys pick a cell, and plus and minus zoom.',
      onclick: event => this.pick(this.spotAt(event)),
      ondblclick: () => this.zoom(2),
      onwheel: event => this.turn(event),
      onpointermove: event => this.read(this.spotAt(event)),
      onpointerleave: () => this.read(null),
      onkeydown: event => this.press(event),
    }, this.canvas, this.picked);
    this.element = section('heat-map', run.about.steps > 0 ? 'Ranks and steps' : 'Ranks', this.controls(),
                           this.explanation, this.map, html('div', {class: 'bar'}, this.readout, this.key), this.detail);
    drawToFit(this.map, () => this.draw());
    theme.onChange(() => this.draw());
  }

  controls() {
    const options = isRange => this.spots.layers.filter(layer => Boolean(layer.range) === isRange)
                                   .map(layer => html('option', {value: layer.index}, layer.title));
    const choose = () => this.show(this.spots.layers.find(({index}) => index === +this.select.value));
    this.select = html(
        'select', {'aria-label': 'Figure to map', onchange: choose}, options(false),
        options(true).length > 0 && html('optgroup', {label: 'Ranges'}, options(true)));
    const rescale = scale => {
      this.isRelative = scale === 'peers';
      this.draw();
    };
    this.select.value = this.layer.index;
    const scales = {peers: 'Against peers', absolute: 'Absolute'};
    this.zoomIn = html('button', {'aria-label': 'Zoom in', onclick: () => this.zoom(2)}, '+');
    this.zoomOut = html('button', {'aria-label': 'Zoom out', onclick: () => this.zoom(0.5)}, '\u2212');
    return [
      this.select,
      this.run.means.length > 1 && choice('Scale', scales, this.isRelative ? 'peers' : 'absolute', rescale),
      this.canZoomIn() && html('span', {class: 'choice', role: 'group', 'aria-label': 'Zoom'}, this.zoomIn, this.zoomOut),
    ];
  }

  canZoomIn() {
    return Math.max(this.view.rows, this.view.columns) > HeatMap.FEWEST;
  }

  /** Keeps the picked cell in the middle, as far as the edges allow. */
  zoom(factor) {
    const along = (middle, shown, all) => {
      const size = Math.min(all, Math.max(HeatMap.FEWEST, (factor > 1 ? Math.floor : Math.ceil)(shown / factor)));
      return [Math.max(0, Math.min(all - size, middle - Math.floor(size / 2))), size];
    };
    const [row, column] = this.binOf(this.spot);
    const [top, rows] = along(row, this.view.rows, this.whole.rows);
    const [left, columns] = along(column, this.view.columns, this.whole.columns);
    this.view = {top, rows, left, columns};
    this.draw();
  }

  /** A pinch on a touchpad comes as the wheel with Ctrl. Without that key, the page scrolls. */
  turn(event) {
    if (!event.ctrlKey) return;
    event.preventDefault();
    this.pick(this.spotAt(event));
    this.zoom(event.deltaY < 0 ? 1.25 : 0.8);
  }

  show(layer) {
    this.layer = layer;
    this.select.value = layer.index;
    this.draw();
  }

  shown(spot) {
    return this.isRelative ? this.spots.excess(spot, this.layer) : this.spots.value(spot, this.layer);
  }

  /** Merges the data's bins further where the screen has too few pixels. */
  layOut(width) {
    const {rows, columns} = this.view;
    const ranksPerRow = this.run.heat_map.ranks_per_row;
    const binsPerColumn = Math.ceil(3 * columns / width);
    const across = Math.ceil(columns / binsPerColumn);
    const cellHeight = Math.max(2, Math.min(28, Math.floor(400 / rows)));
    const cellWidth = Math.min(120, width / across);
    return {ranksPerRow, binsPerColumn, rows, across, cellHeight, cellWidth, cells: new Array(rows * across)};
  }

  binOf(spot) {
    return [Math.floor(this.spots.rankIndex(spot) / this.run.heat_map.ranks_per_row), this.spots.baseline(spot).column];
  }

  /** Its row and column on the screen; null if it is out of view. */
  placeOf(spot) {
    const {top, rows, left, columns} = this.view;
    const [row, column] = this.binOf(spot);
    const isInView = row >= top && row < top + rows && column >= left && column < left + columns;
    return isInView ? [row - top, Math.floor((column - left) / this.grid.binsPerColumn)] : null;
  }

  cellAt(row, column) {
    const {rows, across, cells} = this.grid;
    return row >= 0 && row < rows && column >= 0 && column < across ? cells[row * across + column] ?? null : null;
  }

  fillCells() {
    const strength = spot => isKnown(this.shown(spot)) ? Math.abs(this.shown(spot)) : -1;
    for (const spot of this.spots.all) {
      const place = this.placeOf(spot);
      if (place === null) continue;
      const [row, column] = place;
      const rival = this.cellAt(row, column);
      if (rival === null || strength(spot) > strength(rival)) this.grid.cells[row * this.grid.across + column] = spot;
    }
  }

  /**
   * The value at which the colour is full. It is high enough that noise stays pale, and low enough
   * that one huge stall does not bleach a rank that is always slow.
   */
  findLimit() {
    const {rows, across, cells} = this.grid;
    const sizes = spots => spots.filter(() => true).map(spot => Math.abs(this.shown(spot)));
    const ofRows = Array.from({length: rows}, (_, row) => quantile(sizes(cells.slice(row * across, (row + 1) * across)), 0.5));
    // A range that few ranks or steps have is measured by those.
    const occurs = spot => this.spots.value(spot, this.layer) > 0;
    const usual = quantile(this.spots.all.filter(occurs).map(spot => this.spots.value(spot, this.layer)), 0.5);
    const noise = this.isRelative ? Math.max(6 * quantile(sizes(cells.filter(occurs)), 0.5), usual / 10) : 1.5 * usual;
    return Math.max(noise, highest(ofRows)) || highest(sizes(cells)) || 1;
  }

  draw() {
    const width = this.map.clientWidth;
    if (width <= HeatMap.LEFT) return;
    this.grid = this.layOut(width - HeatMap.LEFT);
    this.fillCells();
    const limit = this.findLimit();
    const height = this.grid.rows * this.grid.cellHeight + HeatMap.BOTTOM;
    Object.assign(this.canvas, {width: width * devicePixelRatio, height: height * devicePixelRatio});
    const context = this.canvas.getContext('2d');
    context.scale(devicePixelRatio, devicePixelRatio);
    this.paintCells(context, limit);
    this.paintAxes(context, width);
    this.explain(limit);
    this.zoomIn.disabled = !this.canZoomIn();
    this.zoomOut.disabled = this.view.rows === this.whole.rows && this.view.columns === this.whole.columns;
    this.pick(this.spot ?? this.mostTelling());
  }

  /** Left, top, width and height, in whole pixels. */
  boundsOf(row, column) {
    const {cellWidth, cellHeight} = this.grid;
    const left = Math.round(column * cellWidth);
    const gap = size => size >= 10 ? 1 : 0;
    return [HeatMap.LEFT + left, row * cellHeight, Math.round((column + 1) * cellWidth) - left - gap(cellWidth), cellHeight - gap(cellHeight)];
  }

  paintCells(context, limit) {
    this.grid.cells.forEach((spot, cell) => {
      if (!isKnown(this.shown(spot))) return;
      context.fillStyle = heatColour((this.isRelative ? 1 : -1) * this.shown(spot) / limit);
      context.fillRect(...this.boundsOf(Math.floor(cell / this.grid.across), cell % this.grid.across));
    });
  }

  paintAxes(context, width) {
    const {means, columns, stragglers} = this.run;
    const {rows, across, cellWidth, cellHeight, ranksPerRow, binsPerColumn} = this.grid;
    const font = `12px ${getComputedStyle(this.map).fontFamily}`;
    const faint = getComputedStyle(this.readout).color;
    Object.assign(context, {textAlign: 'right', textBaseline: 'middle'});
    const taken = [];
    const labelRank = (index, isSlow) => {
      const row = Math.floor(index / ranksPerRow) - this.view.top;
      const y = Math.max(6, (row + 0.5) * cellHeight);
      if (row < 0 || row >= rows || taken.some(other => Math.abs(other - y) < 13)) return;
      Object.assign(context, {font: isSlow ? `bold ${font}` : font, fillStyle: isSlow ? heatColour(1) : faint});
      context.fillText(`${index === this.view.top * ranksPerRow ? 'rank ' : ''}${means[index].rank}`, HeatMap.LEFT - 8, y, HeatMap.LEFT - 8);
      taken.push(y);
    };
    for (const {rank} of stragglers) labelRank(means.findIndex(row => row.rank === rank), true);
    const rowsPerLabel = cellHeight >= 14 ? 1 : 2 ** Math.ceil(Math.log2(32 / cellHeight));
    for (let row = 0; row < rows; row += rowsPerLabel) labelRank((this.view.top + row) * ranksPerRow, false);

    if (columns.length === 0) return;
    Object.assign(context, {font, fillStyle: faint});
    const y = rows * cellHeight + 13;
    context.fillText('step', HeatMap.LEFT - 16, y);
    context.textAlign = 'center';
    const room = context.measureText(columns.at(-1).last).width + (cellWidth < 10 ? 60 : 16);
    for (const column of ticks(0, across - 1, across * cellWidth / room)) {
      const x = HeatMap.LEFT + (column + 0.5) * cellWidth;
      if (x < width - 10) context.fillText(columns[this.view.left + column * binsPerColumn].first, x, y);
    }
  }

  explain(limit) {
    const shares = this.isRelative ? [-1, -0.5, 0, 0.5, 1] : [0, -0.5, -1];
    const ramp = html('span', {class: 'ramp', style: `background: linear-gradient(to right, ${shares.map(heatColour)})`});
    const ends = this.isRelative ? [duration(-limit), signed(duration, limit)] : ['0', duration(limit)];
    replace(this.key, html('span', {}, ends[0], ramp, ends[1]));

    const ranks = this.grid.ranksPerRow;
    const steps = this.grid.binsPerColumn * this.run.heat_map.steps_per_column;
    const size = [ranks > 1 && counted(ranks, 'rank'), steps > 1 && counted(steps, 'step')].filter(Boolean).join(' by ');
    const meaning = this.layer.measure === 'work' ? 'Work is step time less waiting. ' : '';
    replace(this.explanation, meaning,
            this.isRelative && 'Colour is the difference from the peers\u2019 median. ',
            size && `A cell is ${size}, and shows the one that stands out most. `,
            this.grid.cells.filter(spot => isKnown(this.shown(spot))).length < this.grid.cells.length && 'A blank is missing or unknown.');
  }

  /** A typical slow step of the slowest rank, or else the cell that stands out most. */
  mostTelling() {
    const skipped = new Set(this.run.verdict.skipped_steps);
    const regular = this.spots.all.filter(spot => !skipped.has(this.spots.baseline(spot).step));
    const byExcess = (regular.length > 0 ? regular : [...this.spots.all]).sort((a, b) => (this.shown(b) || 0) - (this.shown(a) || 0));
    const slow = byExcess.filter(spot => this.spots.rank(spot) === this.run.stragglers[0]?.rank);
    const clear = slow.filter(spot => this.shown(spot) >= this.shown(slow[0]) / 2);
    return clear[Math.floor(clear.length / 2)] ?? byExcess[0];
  }

  spotAt(event) {
    const {left, top} = this.canvas.getBoundingClientRect();
    return this.cellAt(Math.floor((event.clientY - top) / this.grid.cellHeight),
                       Math.floor((event.clientX - left - HeatMap.LEFT) / this.grid.cellWidth));
  }

  read(pointed) {
    const spot = pointed ?? this.spot;
    const excess = this.run.means.length > 1 ? ` (${signed(duration, this.spots.excess(spot, this.layer))})` : '';
    this.readout.textContent = `${this.spots.describe(spot)}: ${duration(this.spots.value(spot, this.layer))}${excess}`;
  }

  pick(spot) {
    if (spot === null) return;
    if (spot !== this.spot) replace(this.detail, stepDetail(this.spots, spot));
    this.spot = spot;
    const [left, top, width, height] = this.boundsOf(...this.placeOf(spot)).map(size => `${size}px`);
    Object.assign(this.picked.style, {left, top, width, height});
    this.read(null);
  }

  press(event) {
    const factor = {'+': 2, '=': 2, '-': 0.5}[event.key];
    if (factor && !event.ctrlKey && !event.metaKey) return this.zoom(factor);
    const moves = {ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1]};
    if (!(event.key in moves)) return;
    event.preventDefault();
    const [down, right] = moves[event.key];
    // Centred on the picked cell, the view has room to move on.
    const [atRow, atColumn] = this.placeOf(this.spot);
    if (this.cellAt(atRow + down, atColumn + right) === null) this.zoom(1);
    const [row, column] = this.placeOf(this.spot);
    const reach = down ? this.grid.rows : this.grid.across;
    const ahead = Array.from({length: reach}, (_, i) => this.cellAt(row + down * (i + 1), column + right * (i + 1)));
    this.pick(ahead.filter(spot => spot !== null).slice(0, event.shiftKey ? 10 : 1).at(-1) ?? null);
  }
}
