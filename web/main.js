// Puts the page together.

function readData(id) {
  const script = document.getElementById(id);
  return script && JSON.parse(script.textContent);
}

/** The verdict quotes names in backticks. If a name has one of its own, all stay as they are. */
function prose(text, runs) {
  if (runs.some(run => run.ranges.some(range => fullName(range).includes('`')))) return text;
  return text.split(/`([^`]*)`/).map((part, i) => i % 2 === 1 ? html('code', {}, part) : part);
}

function verdictSection({statements, warnings}, isFinding, runs, sources) {
  const statement = ({claim, evidence, advice}, i) => [
    claim && html(i === 0 ? 'h1' : 'h2', {}, prose(claim, runs)),
    evidence && html('p', {}, prose(evidence, runs)),
    advice && html('p', {class: 'advice'}, prose(advice, runs)),
  ];
  const isPartial = warnings.some(({code}) => ['unreadable_file', 'cut_short'].includes(code));
  const caution = `${isPartial ? 'Some input is missing: ' : ''}${counted(warnings.length, 'warning')}`;
  document.title = `${statements[0].claim} \u00b7 stepwatch`;
  return html(
      'section', {id: 'verdict', class: isFinding ? 'finding' : null, 'aria-label': 'Verdict'},
      statements.map(statement), sources.map(text => remark(text)),
      warnings.length > 0 && remark(linkTo('warnings', caution)));
}

function makeHeatMap(run, other = null) {
  const hasCells = run.means.length * Math.max(1, run.about.steps) > 1 && run.means.some(row => row.length_ns > 0);
  return hasCells ? new HeatMap(run, other) : null;
}

function summarySections(run) {
  const heatMap = makeHeatMap(run);
  const isFinding = !['balanced', 'unknown', 'too_little_data'].includes(run.verdict.status);
  const step = [sharesSection(run), idleSection(run), operatorsSection(run)];
  const isStepFirst = run.findings.every(({kind}) => kind.endsWith('_bound'));
  return [
    verdictSection(run, isFinding, [run], [run.about.sources]),
    isStepFirst && step,
    layoutSection(run),
    heatMap?.element,
    timelineSection(run),
    stepTimesSection(run),
    breakdownSection(run),
    collectivesSection(run),
    rangesSection(run, heatMap),
    !isStepFirst && step,
    listSections(run),
    memorySection(run),
    warningsSection(run.warnings),
  ];
}

function eachRunSection(runs) {
  const body = html('div');
  let heatMap = null;
  const show = side => {
    const run = runs[side];
    heatMap = makeHeatMap(run, heatMap);
    const parts = [sharesSection(run), layoutSection(run), heatMap?.element, breakdownSection(run), memorySection(run)].filter(Boolean);
    for (const part of parts) delete part.dataset.title;
    replace(body, html('p', {}, prose(run.statements[0].claim, [run])), parts);
  };
  show('new');
  return section('runs', 'Each run', choice('Run', {base: 'Base', new: 'New'}, 'new', show), body);
}

function comparisonSections(comparison, base, run) {
  const sources = [`Base: ${base.about.sources}`, `New: ${run.about.sources}`];
  return [
    verdictSection(comparison, comparison.step.status === 'grew', [base, run], sources),
    bothStepTimesSection(base, run),
    partChangesSection(comparison),
    rangeChangesSection(comparison, base, run),
    operatorChangesSection(comparison),
    kernelChangesSection(comparison),
    eachRunSection({base, new: run}),
    warningsSection(comparison.warnings),
  ];
}

function themeButton() {
  const button = html('button', {onclick: () => theme.toggle()});
  const label = () => button.textContent = theme.isDark() ? 'Light' : 'Dark';
  theme.onChange(label);
  label();
  return button;
}

function allSections() {
  const [index, comparison, base, run] = ['index-data', 'comparison-data', 'base-data', 'run-data'].map(readData);
  if (index) return anyTablesSections(index, readData('tables-data'));
  return comparison ? comparisonSections(comparison, base, run) : summarySections(run);
}

function showPage() {
  const main = html('main', {}, allSections());
  const links = [...main.querySelectorAll('[data-title]')].map(part => linkTo(part.id, part.dataset.title));
  document.body.append(
      html('header', {}, html('strong', {}, 'stepwatch'), html('nav', {'aria-label': 'Sections'}, links), themeButton()), main);
}

showPage();
