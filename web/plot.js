// Line charts, with a cursor for the pointer and the arrow keys.

/** About `wanted` round numbers from `low` to `high`. They are round in units of `base`. */
function ticks(low, high, wanted, base = 1000) {
  const rough = Math.max((high - low) / wanted, 1);
  const unit = base ** Math.floor(Math.log(Math.max(high * 1.024, 1)) / Math.log(base));
  const power = unit * 10 ** Math.floor(Math.log10(rough / unit));
  const gap = Math.round(power * [1, 2, 5, 10].find(factor => power * factor >= 0.999 * rough));
  const first = Math.ceil(low / gap);
  return Array.from({length: Math.floor(high / gap) - first + 1}, (_, i) => (first + i) * gap);
}

function tickText(format, value) {
  return value === 0 ? '0' : format(value).replace(/\.0+ /, ' ').replace(/(\.\d)0 /, '$1 ');
}

/**
 * `chart` has a `label`; `x` and `y`, each with `low`, `high`, `format` and perhaps `base`;
 * `marks(toX, toY)`, which makes the shapes; and `stops`, each an `x` with a `text` for the cursor.
 */
function plot(chart) {
  const HEIGHT = 190;
  const MARGIN = {left: 64, right: 10, top: 18, bottom: 22};
  const readout = html('p', {class: 'readout', 'aria-live': 'polite'});
  const cursor = svg('line', {class: 'cursor', y1: MARGIN.top, y2: HEIGHT - MARGIN.bottom});
  let toX = null;
  let current = -1;

  const moveTo = index => {
    current = Math.max(0, Math.min(chart.stops.length - 1, index));
    const {x, text} = chart.stops[current];
    area.querySelector('svg').append(fill(cursor, {x1: toX(x), x2: toX(x)}, []));
    readout.textContent = text();
  };
  const point = event => {
    const at = event.clientX - area.getBoundingClientRect().left;
    const distances = chart.stops.map(stop => Math.abs(toX(stop.x) - at));
    moveTo(distances.indexOf(Math.min(...distances)));
  };
  const press = event => {
    const target = {ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity}[event.key];
    if (target === undefined) return;
    event.preventDefault();
    moveTo(target);
  };
  const area = html('div', {
    class: 'plot',
    tabindex: 0,
    role: 'group',
    'aria-label': `${chart.label}. The arrow keys read its values.`,
    onpointermove: point,
    onpointerdown: point,
    onkeydown: press,
  });

  drawToFit(area, width => {
    const {x, y} = chart;
    const right = width - MARGIN.right;
    const bottom = HEIGHT - MARGIN.bottom;
    const share = (axis, value) => axis.high > axis.low ? (value - axis.low) / (axis.high - axis.low) : 0.5;
    toX = value => MARGIN.left + (right - MARGIN.left) * share(x, value);
    const toY = value => bottom - (bottom - MARGIN.top) * Math.min(1, share(y, value));
    const level = value => [
      svg('line', {class: 'grid', x1: MARGIN.left, x2: right, y1: toY(value), y2: toY(value)}),
      svg('text', {x: MARGIN.left - 8, y: toY(value) + 4, 'text-anchor': 'end'}, tickText(y.format, value)),
    ];
    const label = value => svg(
        'text', {x: toX(value), y: HEIGHT - 4, 'text-anchor': toX(value) > right - 20 ? 'end' : 'middle'},
        tickText(x.format, value));
    replace(area, svg('svg', {width, height: HEIGHT}, ticks(y.low, y.high, 6, y.base).map(level),
                      ticks(x.low, x.high, width / 100).map(label), chart.marks(toX, toY)));
  });
  return html('div', {}, area, readout);
}

/** `points` are pairs of pixels. A single one is a dot. */
function line(points, colour, opacity = 1) {
  if (points.length === 1) return svg('circle', {cx: points[0][0], cy: points[0][1], r: 3, fill: `var(--${colour})`});
  return svg('polyline', {class: 'line', points: points.join(' '), stroke: `var(--${colour})`, opacity});
}
