// What changed between two runs, by name.

/** `changeOf(row)` is null where a row has no such time. */
function changeColumns(noun, rows, changeOf) {
  const get = key => row => changeOf(row)?.[key];
  const largest = highest(rows.map(row => Math.abs(get('change_ns')(row)))) || 1;
  const isReal = row => changeOf(row) && changeOf(row).status !== 'unchanged';
  const picture = row => {
    const reach = 0.5 * (get('change_ns')(row) ?? 0) / largest;
    const colour = !isReal(row) || changeOf(row).is_waiting ? 'mist' : reach > 0 ? 'orange' : 'blue';
    return html('div', {class: 'track'}, box(Math.min(0.5, 0.5 + reach), Math.max(0.5, 0.5 + reach), colour, 'top: 3px; height: 10px'),
                box(0.5, 0.5, 'grey'));
  };
  const stressed = (row, text) => html('span', {class: !isReal(row) || changeOf(row).is_waiting ? 'remark' : get('change_ns')(row) > 0 ? 'worse' : 'better'}, text);
  const share = row => ({appeared: 'new', vanished: 'gone'}[get('status')(row)] ?? signed(percent, get('change')(row)));
  return [
    textColumn(noun, fullName, 'name'),
    timeColumn('Base', get('base_ns'), 'lesser'),
    timeColumn('New', get('new_ns'), 'lesser'),
    {title: '', style: 'picture minor', render: picture},
    {...timeColumn('Change', get('change_ns'), 'bold'), render: row => stressed(row, signed(duration, get('change_ns')(row)))},
    {...numberColumn('%', null, get('change'), 'bold'), render: row => stressed(row, share(row))},
    timeColumn('Noise', get('noise_ns'), 'minor', 'The largest change that chance explains'),
  ];
}

const CHANGES_REMARK = 'Per step and rank. Changes in grey are within the noise, under 1%, or only waiting for other ranks.';

function rangeChangesSection(comparison, base, run) {
  if (comparison.ranges.length === 0) return null;
  const keyOf = ({domain, name}) => JSON.stringify([domain, name]);
  const rows = new Map(comparison.ranges.map(range => [keyOf(range), {...range}]));
  // The new run's tree comes last, and so decides for the names that both have.
  for (const range of [...rangeTree(base), ...rangeTree(run)]) {
    const [row, parent] = [rows.get(keyOf(range)), range.parent && rows.get(keyOf(range.parent))];
    if (row && row !== parent) row.parent = parent;
  }
  const all = [...rows.values()];
  const columns = side => changeColumns('Range', all, row => side === 'host' ? row : row.device);
  const table = new SortedTable('range', columns('host'), all, {limit: 30});
  const switchTo = side => {
    table.columns = columns(side);
    table.draw();
  };
  return section(
      'ranges', 'Ranges',
      [all.some(row => row.device) && choice('Clock', {host: 'Host', device: 'Device'}, 'host', switchTo), table.searchBox()],
      remark(CHANGES_REMARK, leftOut(all.length, comparison.about.ranges, 'most changed')), table.element);
}

function kernelChangesSection(comparison) {
  const {kernels} = comparison;
  if (kernels.length === 0) return null;
  const table = new SortedTable('kernel', changeColumns('Kernel', kernels, row => row), kernels, {limit: 10});
  return section('kernels', 'Kernels', table.searchBox(),
                 remark(CHANGES_REMARK, leftOut(kernels.length, comparison.about.kernels, 'most changed')), table.element);
}

function partChangesSection({parts}) {
  if (parts.length === 0) return null;
  const rows = parts.map(row => ({...row, name: row.part.replace('_', ' ')}));
  return section('parts', 'Parts', null, remark('Per step and rank. Changes in grey are within the noise, or under 1%.'),
                 new SortedTable('part', changeColumns('Part', rows, row => row), rows).element);
}

function operatorChangesSection(comparison) {
  if (comparison.operators.length === 0) return null;
  const rows = comparison.operators.map(row => ({...row, name: operatorName(row)}));
  const table = new SortedTable('operator', changeColumns('Operator', rows, row => row), rows, {limit: 10});
  return section('operators', 'Operators', table.searchBox(),
                 remark('Device time per step and rank. Changes in grey are within the noise, or under 1%.',
                        leftOut(rows.length, comparison.about.operators, 'most changed')),
                 table.element);
}
