// Step time over the run, with its faults.

function describeRecovery({rank, cause, outcome, cost_ns: cost}) {
  return `${cause}${rank === null ? '' : ` on rank ${rank}`}, ${outcome} in ${duration(cost)}`;
}

/** Each of `series` has a `run`, a `colour`, a `band` colour, and perhaps a `title`. */
function stepTimesPlot(series, toPosition) {
  const points = series.flatMap(one => one.run.step_times.map(point => ({...point, one, x: toPosition(one, point.step)})));
  const faults = series.flatMap(one => one.run.recoveries.map(fault => ({fault, x: toPosition(one, fault.step)})));
  const positions = [...points, ...faults].map(({x}) => x);
  // A warm-up step of seconds would flatten all the others.
  const peak = highest(points.map(point => point.max));
  const usual = highest(series.map(({run}) => quantile(run.step_times.map(point => point.max), 0.75)));
  const top = 1.05 * Math.min(peak, 3 * usual || peak) || 1;
  const hasPeers = series.some(({run}) => run.means.length > 1);

  const curves = (one, toX, toY) => {
    const own = points.filter(point => point.one === one);
    const trace = key => own.map(point => [toX(point.x), toY(point[key])]);
    const outline = [...trace('max'), ...trace('min').reverse()].join(' ');
    const colour = `var(--${one.band})`;
    return [svg('polygon', {points: outline, fill: colour, stroke: colour, opacity: 0.7}), line(trace('median'), one.colour)];
  };
  const peakLabel = (toX, toY) => {
    const point = points.find(({max}) => max === peak);
    const isLeft = point.x - Math.min(...positions) <= Math.max(...positions) - point.x;
    return svg('text', {x: toX(point.x) + (isLeft ? 8 : -8), y: toY(top) - 5, 'text-anchor': isLeft ? 'start' : 'end'},
               `\u2191 ${duration(peak)}`);
  };
  const flag = ({fault, x}, toX, toY) => svg(
      'g', {class: 'recovery'}, svg('title', {}, `Step ${fault.step}: ${describeRecovery(fault)}`),
      svg('line', {class: 'fault', x1: toX(x), x2: toX(x), y1: toY(top), y2: toY(0)}),
      svg('path', {class: 'fault', d: `M${toX(x) - 4},${toY(top) - 8}h8l-4,7z`}));
  const pointText = ({one, step, median, min, max, max_rank: rank}) =>
      `${one.title ? `${one.title}, step` : 'Step'} ${step}: ${duration(median)}` +
      (min < max ? ` (${duration(min)} to ${duration(max)}${hasPeers ? ` on rank ${rank}` : ''})` : '');
  const textAt = x => [
    ...points.filter(point => point.x === x).map(pointText),
    ...faults.filter(fault => fault.x === x).map(({fault}) => describeRecovery(fault)),
  ].join('; ');

  return plot({
    label: 'Step time',
    x: {low: Math.min(...positions), high: Math.max(...positions), format: String},
    y: {low: 0, high: top, format: duration},
    marks: (toX, toY) => [
      series.map(one => curves(one, toX, toY)),
      peak > top && peakLabel(toX, toY),
      faults.map(fault => flag(fault, toX, toY)),
    ],
    stops: [...new Set(positions)].sort((a, b) => a - b).map(x => ({x, text: () => textAt(x)})),
  });
}

function recoveriesTable(recoveries) {
  const columns = [
    numberColumn('Step', String, row => row.step, 'narrow'),
    numberColumn('Rank', null, row => row.rank, 'narrow'),
    textColumn('Fault', row => row.cause, 'prose'),
    textColumn('Outcome', row => row.outcome + (row.reason ? `: ${row.reason}` : ''), 'prose'),
    numberColumn('Copied', bytes, row => row.bytes, 'lesser'),
    timeColumn('Cost', row => row.cost_ns),
  ];
  return new SortedTable('fault', columns, recoveries, {limit: 8}).element;
}

function stepTimesSection(run) {
  const hasFaults = run.recoveries.length > 0;
  if (run.step_times.length < 2 && !hasFaults) return null;
  const hasBand = run.step_times.some(({min, max}) => min < max);
  const key = legend([
    ...(hasBand ? [['Median', 'blue'], ['Shortest to longest', 'sky']] : []),
    ...(hasFaults ? [['Fault', 'orange']] : []),
  ]);
  return section(
      'step-time', 'Step time', key, remark('Until the device is through, by step number.'),
      run.step_times.length > 0 && stepTimesPlot([{run, colour: 'blue', band: 'sky'}], (_, step) => step),
      hasFaults && recoveriesTable(run.recoveries));
}

function bothStepTimesSection(base, run) {
  if (base.step_times.length < 2 || run.step_times.length < 2) return null;
  const series = [
    {run: base, title: 'Base', colour: 'grey', band: 'mist'},
    {run, title: 'New', colour: 'blue', band: 'sky'},
  ];
  const firstStep = one => one.run.columns[0].first;
  const areAligned = firstStep(series[0]) === firstStep(series[1]);
  return section(
      'step-time', 'Step time', legend(series.map(({title, colour}) => [title, colour])),
      remark(`The median rank within the band of all, by ${areAligned ? 'step number' : 'steps since each run\u2019s first'}.`),
      stepTimesPlot(series, (one, step) => areAligned ? step : step - firstStep(one)));
}
