// One rank's step beside that of its median peer.

function stepDetail(spots, spot) {
  const peer = spots.baseline(spot).median_spot;
  const rows = spots.layers
                   .map(layer => ({layer, own: spots.value(spot, layer), other: spots.value(peer, layer)}))
                   .filter(({layer, own, other}) => !layer.range || own > 0 || other > 0);
  const longest = highest(rows.flatMap(({own, other}) => [own, other])) || 1;
  const hasPeer = peer !== spot;
  const bars = ({own, other}) => html(
      'div', {class: 'track'}, own > 0 && box(0, own / longest, hasPeer ? 'orange' : 'blue', hasPeer ? 'height: 7px' : ''),
      hasPeer && other > 0 && box(0, other / longest, 'grey', 'top: 9px; height: 7px'));
  // Unlike a time column, this offers no exact figure: a spot has only seven digits.
  const rounded = time => duration(time);
  const columns = noun => [
    textColumn(noun, row => row.layer.title, 'name'),
    {title: '', style: 'picture lesser', render: bars},
    numberColumn(`Rank ${spots.rank(spot)}`, rounded, row => row.own),
    ...(hasPeer ? [
      numberColumn(`Rank ${spots.rank(peer)}`, rounded, row => row.other),
      numberColumn('Excess', value => signed(duration, value), row => row.own - row.other),
    ] : []),
  ];

  const ofStep = rows.filter(row => !row.layer.range);
  const ofRanges = rows.filter(row => row.layer.range);
  ofRanges.sort((a, b) => (b.own - b.other) - (a.own - a.other) || b.own - a.own);
  const beside = hasPeer ? `, beside the median rank\u00a0${spots.rank(peer)}` :
                           spots.run.means.length > 1 ? ', which is the median rank' : '';
  const key = legend([[`Rank ${spots.rank(spot)}`, 'orange'], [`Rank ${spots.rank(peer)}`, 'grey']]);
  key.classList.add('lesser');
  return [
    html('div', {class: 'bar'}, html('h3', {}, spots.describe(spot) + beside), hasPeer && key),
    new SortedTable('figure', columns('Step'), ofStep).element,
    ofRanges.length > 0 && new SortedTable('range', columns('Range'), ofRanges, {limit: 6}).element,
  ];
}
