// Figures as text. What is unknown, null or NaN, is a dash.

const UNKNOWN = '\u2013';

function isKnown(value) {
  return typeof value === 'number' && !Number.isNaN(value);
}

function inUnits(value, base, units) {
  if (!isKnown(value)) return UNKNOWN;
  let size = Math.abs(value);
  let unit = 0;
  for (; size >= 999.5 && unit + 1 < units.length; ++unit) size /= base;
  const digits = unit === 0 || size >= 999.5 ? size.toFixed(0) : size.toPrecision(3);
  return `${value < 0 ? '\u2212' : ''}${digits} ${units[unit]}`;
}

function duration(nanoseconds) {
  const HOUR = 3600e9;
  if (Math.abs(nanoseconds) >= 2 * HOUR) return inUnits(nanoseconds, HOUR, ['ns', 'h']);
  return inUnits(nanoseconds, 1000, ['ns', '\u00b5s', 'ms', 's']);
}

function bytes(size) {
  return inUnits(size, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB']);
}

function count(number) {
  return isKnown(number) ? number.toLocaleString('en-US') : UNKNOWN;
}

function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
}

function percent(fraction) {
  if (!Number.isFinite(fraction)) return UNKNOWN;
  const size = Math.abs(100 * fraction);
  return `${fraction < 0 ? '\u2212' : ''}${size.toFixed(size < 9.95 ? 1 : 0)}%`;
}

function signed(format, value) {
  return (value > 0 && Number.isFinite(value) ? '+' : '') + format(value);
}

function fullName({domain, name}) {
  return (name || '(no name)') + (!domain || domain === 'default' ? '' : ` [${domain}]`);
}

/** For a list of which the page has only the first rows. */
function leftOut(listed, total, which = 'costliest') {
  return listed < total ? ` The page has the ${count(listed)} ${which} of ${count(total)}; the JSON form has all.` : '';
}

/** For figures that count the steps which the verdict does not. */
function warmUpNote(run) {
  const skipped = run.verdict.skipped_steps;
  const which = `${skipped.slice(0, 4).join(', ')}${skipped.length > 4 ? ', \u2026' : ''}`;
  return skipped.length > 0 && ` Unlike the verdict, this includes warm-up and stub steps (${which}).`;
}

function highest(values) {
  return values.reduce((most, value) => value > most ? value : most, 0);
}

function quantile(values, fraction) {
  const sorted = Float64Array.from(values.filter(isKnown)).sort();
  return sorted.length > 0 ? sorted[Math.floor(fraction * (sorted.length - 1))] : 0;
}
