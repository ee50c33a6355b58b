// What bounds the step: its shares, why the device idles, and the operators.

const SHARE_COLOURS = {compute: 'blue', communication: 'sand', wait: 'orange', copies: 'sky', other_tasks: 'mist'};

function shareColumns(shareOf, colourOf) {
  const bar = row => html('div', {class: 'track'}, box(0, shareOf(row), colourOf(row), 'top: 3px; height: 10px'));
  return [timeColumn('Time', row => row.time), numberColumn('Share', percent, shareOf, 'bold'), {title: '', style: 'picture lesser', render: bar}];
}

function sharesSection(run) {
  if (run.shares.length === 0) return null;
  const columns = [textColumn('Part', row => row.title, 'name'), ...shareColumns(row => row.share, row => SHARE_COLOURS[row.part] ?? 'grey')];
  const table = new SortedTable('part', columns, run.shares.filter(row => row.share >= 0.0005));
  return section('shares', 'Shares', null, remark(`Where the time goes (${run.about.scope}).`), table.element);
}

function idleSection(run) {
  const length = run.shares.reduce((sum, row) => sum + row.time, 0);
  const rows = run.idle.filter(row => row.time >= 0.0005 * length);
  if (rows.length === 0) return null;
  const columns = [
    textColumn('Range', row => row.range ?? '(no range)', 'name'),
    textColumn('Reason', row => row.reason),
    ...(rows.some(row => row.call) ? [textColumn('Call', row => row.call ?? UNKNOWN, 'words minor')] : []),
    ...shareColumns(row => row.time / length, () => 'grey'),
  ];
  return section('idle', 'Idle', null, remark(`What the host was doing while the device had nothing to run (${run.about.scope}).`),
                 new SortedTable('row', columns, rows, {limit: 6}).element);
}

/** Such as `aten::mm [8,64] [64,2]`. */
function operatorName({name, shapes}) {
  return `${name ?? '(no operator)'} ${shapes?.slice(1, -1).replaceAll(', ', ',').replaceAll('],[', '] [') ?? ''}`.trim();
}

function operatorsSection(run) {
  const rows = run.operators;
  if (!rows.some(row => row.name)) return null;
  const figure = (title, key, format) => {
    const render = row => (row.is_upper_bound && isKnown(row[key]) ? '\u2264 ' : '') + format(row[key]);
    return rows.some(row => isKnown(row[key])) ? [{...numberColumn(title, null, row => row[key], 'bold'), render}] : [];
  };
  const columns = [
    textColumn('Operator', operatorName, 'name'),
    numberColumn('Count', count, row => row.count, 'lesser'),
    timeColumn('Total', row => row.device_ns.sum),
    timeColumn('Mean', row => row.device_ns.mean, 'minor'),
    ...figure('FLOP/s', 'flops_per_s', rate => inUnits(rate, 1000, ['', 'k', 'M', 'G', 'T', 'P'])),
    ...figure('Of peak', 'share_of_peak', percent),
  ];
  const explanation = 'The device time of what each call launched, over all ranks and steps.' +
      (rows.some(row => row.shapes) ? '' : ' For shapes and FLOP/s, profile with record_shapes=True.');
  return listSection(run, 'operators', 'Operators', 'operator', columns, 'Total', explanation);
}
