// One step of some ranks against time, with the critical path through it.

/** `times` has the start and the end of each span in turn. */
function spansOf(times) {
  return Array.from({length: times.length / 2}, (_, i) => [times[2 * i], times[2 * i + 1]]);
}

function drawTimeline({length}, lanes, path, width) {
  const ROW = 20;
  const MARGIN = {left: 64, right: 10, bottom: 22};
  const height = lanes.length * ROW + MARGIN.bottom;
  const toX = time => MARGIN.left + (width - MARGIN.left - MARGIN.right) * Math.min(1, time / (length || 1));
  const rows = new Map(lanes.map(({rank}, i) => [rank, i * ROW]));
  const bar = (top, thickness, colour) => ([start, end]) =>
      svg('rect', {x: toX(start), y: top, width: Math.max(0.3, toX(end) - toX(start)), height: thickness, fill: `var(--${colour})`});
  const lane = ({rank, start, end, work, transfers}) => svg(
      'g', {}, svg('text', {x: MARGIN.left - 8, y: rows.get(rank) + 14, 'text-anchor': 'end'}, `Rank ${rank}`),
      bar(rows.get(rank) + 2, 16, 'mist')([start, end]), spansOf(transfers).map(bar(rows.get(rank) + 2, 16, 'sand')),
      spansOf(work).map(bar(rows.get(rank) + 2, 16, 'sky')));
  // The line breaks off where the path runs through a rank that is not shown.
  const strokes = path.map(({rank, start, end}, i) => !rows.has(rank) ? '' :
      `${rows.has(path[i - 1]?.rank) ? 'L' : 'M'}${toX(start)},${rows.get(rank) + 10}H${toX(end)}`);
  const label = time => svg(
      'text', {x: toX(time), y: height - 4, 'text-anchor': toX(time) > width - 30 ? 'end' : 'middle'}, tickText(duration, time));
  return svg('svg', {width, height}, lanes.map(lane), svg('path', {class: 'critical', d: strokes.join('')}),
             ticks(0, length, width / 100).map(label));
}

function describePath({length}, path) {
  const byRank = new Map();
  for (const {rank, start, end} of path) byRank.set(rank, (byRank.get(rank) ?? 0) + end - start);
  const ranked = [...byRank].sort((a, b) => b[1] - a[1]);
  const shares = ranked.slice(0, 3).map(([rank, time]) => `rank ${rank} for ${percent(time / length)}`);
  return `The critical path runs through ${counted(ranked.length, 'rank')}: ${shares.join(', ')}${ranked.length > 3 ? ', \u2026' : '.'}`;
}

function timelineSection(run) {
  if (run.pictures.length === 0) return null;
  const area = html('div', {class: 'plot', role: 'img'});
  const readout = html('p', {class: 'readout', 'aria-live': 'polite'});
  let chosen = 0;
  const draw = () => {
    const [lanes, path] = [run.picture_lanes, run.picture_path].map(rows => rows.filter(({picture}) => picture === chosen));
    readout.textContent = describePath(run.pictures[chosen], path);
    area.setAttribute('aria-label', readout.textContent);
    replace(area, drawTimeline(run.pictures[chosen], lanes, path, area.clientWidth));
  };
  const choose = event => {
    chosen = Number(event.target.value);
    draw();
  };
  const option = ({step, length}, i) => html('option', {value: i}, `${step === null ? `Part ${i + 1}` : `Step ${step}`}: ${duration(length)}`);
  drawToFit(area, draw);
  return section(
      'timeline', 'Timeline',
      [legend([['Work', 'sky'], ['Transfer', 'sand'], ['Waiting', 'mist'], ['Critical path', 'orange']]),
       html('select', {'aria-label': 'Step of the timeline', onchange: choose}, run.pictures.map(option))],
      remark('A step as its graph replays it, on one clock. Only a change on the critical path makes it shorter. ',
             'For other steps or ranks, use --steps or stepwatch export.'),
      area, readout);
}
