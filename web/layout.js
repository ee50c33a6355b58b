// The ranks of a pipeline by stage and replica, and the collectives.

/** The ranks of a stage in order. Those of one tensor group are one replica. */
function replicasOf(rows, groups) {
  const tensorGroups = new Map();
  for (const group of groups.filter(({role}) => role === 'tensor')) {
    for (const rank of group.ranks) tensorGroups.set(rank, group);
  }
  const replicas = new Map();
  for (const row of rows) {
    const key = tensorGroups.get(row.rank) ?? row;
    replicas.set(key, [...replicas.get(key) ?? [], row]);
  }
  return [...replicas.values()];
}

function layoutSection(run) {
  const MOST_REPLICAS = 64;
  const placed = run.means.filter(row => row.stage !== null);
  const stages = [...new Set(placed.map(row => row.stage))].sort((a, b) => a - b);
  if (stages.length < 2) return null;
  const work = row => isKnown(row.exposed_wait_ns) ? row.length_ns - row.exposed_wait_ns : null;
  const usual = quantile(placed.map(work), 0.5);
  const excess = row => isKnown(work(row)) && usual > 0 ? work(row) / usual - 1 : 0;
  const scale = Math.max(0.25, highest(placed.map(row => Math.abs(excess(row)))));
  const named = new Set(run.findings.filter(({kind}) => kind.startsWith('slow_')).flatMap(({ranks}) => ranks));
  const cells = [];
  const cell = row => {
    const node = html('span', {class: named.has(row.rank) ? 'named' : null, title: `Rank ${row.rank} works for ${duration(work(row))}`}, row.rank);
    cells.push([node, excess(row) / scale]);
    return node;
  };
  const stage = number => {
    const rows = placed.filter(row => row.stage === number);
    const replicas = replicasOf(rows, run.groups);
    const shown = replicas.filter((replica, i) => i < MOST_REPLICAS || replica.some(row => run.stragglers.some(({rank}) => rank === row.rank)));
    return html(
        'div', {class: 'stage'}, html('strong', {}, `Stage ${number}`), html('span', {class: 'remark'}, duration(quantile(rows.map(work), 0.5))),
        html('div', {}, shown.map(replica => html('span', {class: 'replica'}, replica.map(cell))),
             shown.length < replicas.length && html('span', {class: 'remark'}, `and ${count(replicas.length - shown.length)} more`)));
  };
  const grid = stages.map(stage);
  const paint = () => {
    for (const [node, share] of cells) {
      node.style.background = heatColour(share);
      node.style.color = Math.abs(share) > 0.7 ? 'var(--paper)' : '';
    }
  };
  theme.onChange(paint);
  paint();
  return section(
      'stages', 'Stages', null,
      remark('Each stage with its median work, and its ranks by replica. Orange works longer than the median rank, and blue less. ',
             'The ranks of a finding are outlined.'),
      grid);
}

function collectivesSection(run) {
  const {collectives} = run;
  if (collectives.length === 0 || run.means.length < 2) return null;
  const roles = new Map(run.groups.map(({group, role}) => [group, role]));
  const withRole = ({group}) => roles.get(group) ? `${group} (${roles.get(group)})` : group;
  const last = row => row.last_rank === null ? UNKNOWN : `${row.last_rank} (${percent(row.last_share)})`;
  const columns = [
    textColumn('Group', withRole, 'name'),
    textColumn('Operation', row => row.operation),
    numberColumn('Size', bytes, row => row.bytes, 'lesser'),
    numberColumn('Count', count, row => row.count, 'minor'),
    timeColumn('Transfer', row => row.transfer_ns.mean, '', 'The mean time from the last arrival'),
    timeColumn('Wait', row => row.wait_ns.mean, '', 'How long a member waits for that arrival, on average'),
    numberColumn('Bus/s', bytes, row => row.bus_bytes_per_s, 'minor', 'The bus bandwidth, as nccl-tests defines it'),
    {...numberColumn('Often last', null, row => row.last_share, 'lesser bold', 'A rank that comes last more often than by chance'), render: last},
  ];
  const slow = new Set(run.findings.map(({group}) => group));
  const table = new SortedTable('collective', columns, collectives, {limit: 10, isBlamed: row => slow.has(row.group)});
  return section('collectives', 'Collectives', collectives.length > table.limit && table.searchBox(),
                 remark('The costliest first. A rank that comes last may itself have waited for another.', leftOut(collectives.length, run.about.collectives)),
                 table.element);
}
