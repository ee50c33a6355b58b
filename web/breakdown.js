// Where each rank's step goes, as stacked bars.

/** Each part has a title, a colour and its time in a row of `means`. Together they do not overlap. */
function breakdownParts(means) {
  if (!means.some(row => row.compute_ns !== null)) {
    const wait = row => Math.min(row.wait_ns ?? 0, row.communication_ns);
    return [
      ['Outside communication', 'blue', row => row.length_ns - row.communication_ns],
      ['Communication', 'sand', row => row.communication_ns - wait(row)],
      ['Waiting in it', 'orange', wait],
    ];
  }
  const onDevice = [
    ['Compute', 'blue', row => row.compute_ns - row.overlap_ns],
    ['Both', 'sky', row => row.overlap_ns],
    ['Communication', 'sand', row => row.communication_ns - row.overlap_ns],
    ['Idle', 'grey', row => row.idle_ns],
  ];
  const rest = row => onDevice.reduce((left, [, , time]) => left - time(row), row.length_ns);
  return [...onDevice, ['Rest of the step', 'mist', rest]];
}

function breakdownSection(run) {
  const {means} = run;
  if (!means.some(row => row.compute_ns !== null || row.communication_ns > 0)) return null;
  const atLeastZero = time => time === null ? null : Math.max(0, time);
  const parts = breakdownParts(means).filter(([, , time]) => means.some(row => time(row) > 0));
  const lengthOf = row => parts.reduce((sum, [, , time]) => sum + atLeastZero(time(row)), 0);
  const longest = highest(means.map(lengthOf));
  const stack = row => {
    const pieces = parts.map(([title, colour, time]) => ({title, colour, time: atLeastZero(time(row))}))
                       .filter(({time}) => time > 0);
    const words = ({title, time}) => `${title}: ${duration(time)}`;
    const piece = one => html('span', {title: words(one), style: `width: ${100 * one.time / longest}%; background: var(--${one.colour})`});
    return html('div', {class: 'stack', role: 'img', 'aria-label': pieces.map(words).join(', ')}, pieces.map(piece));
  };
  const figure = (title, key, style) =>
      means.some(row => row[key] > 0) ? [timeColumn(title, row => atLeastZero(row[key]), style)] : [];
  const columns = [
    numberColumn('Rank', String, row => row.rank, 'narrow'),
    {title: '', style: 'picture wide', render: stack},
    ...figure('Compute', 'compute_ns', 'minor'),
    ...figure('Comm.', 'communication_ns', 'lesser'),
    ...figure('Idle', 'idle_ns', 'minor'),
    ...figure('Wait', 'wait_ns', ''),
    ...figure('Length', 'length_ns', ''),
  ];
  const LIMIT = 16;
  const slow = new Set(run.stragglers.map(({rank}) => rank));
  const isLong = means.length > LIMIT && columns.some(({title}) => title === 'Wait');
  const table = new SortedTable('rank', columns, means, {
    limit: LIMIT,
    sortBy: isLong ? 'Wait' : 'Rank',
    isAscending: true,
    isBlamed: row => slow.has(row.rank),
  });
  return section(
      'breakdown', 'Breakdown', [legend(parts), means.length > LIMIT && table.searchBox()],
      remark(run.about.steps > 0 ? 'The mean of each rank\u2019s steps.' : 'Of the whole profile.',
             warmUpNote(run)),
      table.element);
}
