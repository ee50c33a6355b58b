// The lists by name: ranges, kernels, launches, marks and warnings.

/** A box plot of ratios to the median rank, on a logarithmic scale from 1/`reach` to `reach`. */
function spreadPicture(times, reach) {
  if (!times || times.ranks < 2 || times.median <= 0) return '';
  const at = time => 0.5 + Math.max(-1, Math.min(1, Math.log(time / times.median) / Math.log(reach))) * 0.48;
  const words = `${duration(times.lowest)} on rank ${times.lowest_rank}, median ${duration(times.median)}, ` +
      `${duration(times.highest)} on rank ${times.highest_rank}`;
  return html(
      'div', {class: 'track', role: 'img', title: words, 'aria-label': words},
      box(at(times.lowest), at(times.highest), 'grey', 'top: 7px; height: 2px'),
      box(at(times.q1), at(times.q3), 'sky', 'top: 3px; height: 10px'), box(0.5, 0.5, 'ink'),
      box(at(times.highest), at(times.highest), 'orange', 'top: 4px; width: 8px; height: 8px; margin-left: -4px; border-radius: 4px'));
}

function spreadColumns(rows, side) {
  const ratio = row => row[side]?.ranks > 1 && row[side].median > 0 ? row[side].highest / row[side].median : null;
  const reach = Math.min(4, Math.max(1.25, highest(rows.map(ratio))));
  const excess = row => ratio(row) < 2 ? signed(percent, ratio(row) - 1) : `${ratio(row).toFixed(1)}\u00d7`;
  const words = row => isKnown(ratio(row)) ? [excess(row), html('span', {class: 'remark'}, ` rank ${row[side].highest_rank}`)] : UNKNOWN;
  return [
    {title: 'Across ranks', style: 'picture lesser', render: row => spreadPicture(row[side], reach)},
    {title: 'Highest', style: 'words', hint: 'The highest total of a rank, over that of the median rank', value: ratio, render: words},
  ];
}

function rangeColumns(run, rows, side, heatMap) {
  const name = row => {
    const layer = heatMap?.spots.layers.find(({range, measure}) => range?.id === row.id && measure === side);
    return layer && linkTo('heat-map', fullName(row), () => heatMap.show(layer));
  };
  return [
    {...textColumn('Range', fullName, 'name'), render: name},
    numberColumn('Count', count, row => row.count, 'lesser'),
    timeColumn('Total', row => row[side]?.sum),
    ...(side === 'host' ? [timeColumn('Self', row => row.self, 'minor', 'Without the ranges inside it')] : []),
    timeColumn('Mean', row => row[side]?.mean, run.means.length > 1 ? 'minor' : ''),
    timeColumn('p99', row => row[side]?.p99, 'minor'),
    ...(run.means.length > 1 ? spreadColumns(rows, side) : [timeColumn('Max', row => row[side]?.max, 'lesser')]),
  ];
}

/** Copies the run's ranges, each with its parent's row. */
function rangeTree(run) {
  const rows = new Map(run.ranges.map(range => [range.id, {...range}]));
  for (const row of rows.values()) row.parent = rows.get(row.parent);
  return [...rows.values()];
}

function rangesSection(run, heatMap) {
  if (run.ranges.length === 0) return null;
  const rows = rangeTree(run);
  const isBlamed = row => run.stragglers.some(one => one.range === row.name && one.in_range?.domain === row.domain);
  const first = run.stragglers[0]?.in_range?.side === 'device' && rows.some(row => row.device) ? 'device' : 'host';
  const table = new SortedTable('range', rangeColumns(run, rows, first, heatMap), rows, {sortBy: 'Total', limit: 30, isBlamed});
  const switchTo = side => {
    table.columns = rangeColumns(run, rows, side, heatMap);
    table.draw();
  };
  return section(
      'ranges', 'Ranges',
      [rows.some(row => row.device) && choice('Clock', {host: 'Host', device: 'Device'}, first, switchTo), table.searchBox()],
      remark('Over all ranks and steps.', warmUpNote(run), table.isTree && ' Each name stands once, under the range that holds nearly all of it.',
             heatMap && ' Choose one to map it.', leftOut(rows.length, run.about.ranges)),
      table.element);
}

function listSection(run, key, title, noun, columns, sortBy, explanation) {
  if (run[key].length === 0) return null;
  const table = new SortedTable(noun, columns, run[key], {sortBy, limit: 10});
  return section(key, title, run[key].length > 1 && table.searchBox(),
                 remark(explanation, leftOut(run[key].length, run.about[key], 'first')), table.element);
}

function statisticsColumns(run, rows, key) {
  const longest = highest(rows.map(row => row[key].sum)) || 1;
  const colour = row => ({communication: 'sand', copy: 'grey'}[row.kind] ?? 'blue');
  return [
    numberColumn('Count', count, row => row.count, 'lesser'),
    timeColumn('Total', row => row[key].sum),
    {title: '', style: 'minor', render: row => html('div', {class: 'track'}, box(0, row[key].sum / longest, colour(row), 'top: 3px; height: 10px'))},
    timeColumn('Mean', row => row[key].mean),
    timeColumn('Max', row => row[key].max, 'lesser'),
    ...(run.means.length > 1 ? [numberColumn('On rank', String, row => row[key].max_rank, 'minor', 'The rank with the longest')] : []),
  ];
}

function listSections(run) {
  const named = title => textColumn(title, fullName, 'name');
  const kind = textColumn('Kind', row => row.kind, 'words minor');
  const number = (title, key) => numberColumn(title, null, row => row[key]);
  return [
    listSection(run, 'kernels', 'Kernels', 'kernel', [named('Kernel'), kind, ...statisticsColumns(run, run.kernels, 'device_ns')],
                'Total', 'Time on the device, over all ranks and steps.'),
    listSection(run, 'launches', 'Launches', 'call', [named('Call'), ...statisticsColumns(run, run.launches, 'host_ns')],
                'Total', 'Time on the host, in the calls that put work on a device.'),
    listSection(run, 'marks', 'Marks', 'mark', [named('Mark'), numberColumn('Count', count, row => row.count)], 'Count', 'Over all ranks and steps.'),
    listSection(run, 'open_ranges', 'Unended', 'range', [named('Range'), number('Rank', 'rank'), number('Step', 'step'), number('Thread', 'thread')],
                null, 'Ranges that never ended.'),
  ];
}

function warningsSection(warnings) {
  if (warnings.length === 0) return null;
  const item = warning => html('li', {}, html('code', {}, warning.code), warning.count > 1 && ` \u00d7${count(warning.count)}`, ' ', warning.message);
  return section('warnings', 'Warnings', null, html('ul', {}, warnings.map(item)));
}
