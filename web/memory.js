// Memory over time: a chart for each kind, with a line for each of a few ranks.

function levelAt(curve, time) {
  return time > curve.times.at(-1) ? null : curve.bytes[curve.times.findLastIndex(start => start <= time)];
}

/** The first of `curves` has the highest peak. */
function memoryChart(curves, end) {
  const [first] = curves;
  const title = `${first.domain}, ${first.is_heap ? 'reserved' : 'in use'} on the ${first.device === null ? 'host' : 'device'}`;
  const nameOf = ({rank, device}) =>
      `rank ${rank}${curves.filter(curve => curve.rank === rank).length > 1 ? `, device ${device}` : ''}`;
  const stairs = (curve, toX, toY) => curve.times.flatMap((time, i) => {
    const y = toY(curve.bytes[i]);
    return [[toX(time), y], [toX(curve.times[i + 1] ?? time), y]];
  });
  const textAt = time => {
    const levels = curves.slice(1).map(curve => levelAt(curve, time)).filter(isKnown);
    const others = levels.length > 0 ? `; others ${bytes(Math.min(...levels))} to ${bytes(Math.max(...levels))}` : '';
    return `At ${duration(time)}: ${bytes(levelAt(first, time))} on ${nameOf(first)}${others}`;
  };
  const peak = highest(first.bytes);
  const rest = curves.length - 1;
  const others = curves.length < first.among ? `${rest} of ${count(first.among - 1)} others` : counted(rest, 'other');
  return html(
      'div', {}, html('h3', {}, title),
      legend([[`Peak of ${bytes(peak)} on ${nameOf(first)}`, 'blue'], ...(rest > 0 ? [[others, 'grey']] : [])]),
      plot({
        label: title,
        x: {low: 0, high: end, format: duration},
        y: {low: 0, high: 1.05 * peak || 1, format: bytes, base: 1024},
        marks: (toX, toY) => [
          curves.slice(1).map(curve => line(stairs(curve, toX, toY), 'grey', 0.5)),
          line(stairs(first, toX, toY), 'blue'),
        ],
        stops: first.times.map(x => ({x, text: () => textAt(x)})),
      }));
}

function memorySection(run) {
  if (run.memory.length === 0) return null;
  const inUseFirst = [...run.memory].sort((a, b) => a.is_heap - b.is_heap);
  const kinds = Map.groupBy(inUseFirst, curve => [curve.is_heap, curve.device === null, curve.domain].join());
  const end = highest(run.memory.map(curve => curve.times.at(-1))) || 1;
  return section(
      'memory', 'Memory', null, remark('By the time since each rank\u2019s first sample.'),
      html('div', {class: 'plots'}, [...kinds.values()].map(curves => memoryChart(curves, end))));
}
