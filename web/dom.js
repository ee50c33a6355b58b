// Elements and controls. Text reaches the page only as text nodes and attribute values.

/** Attributes that begin with "on" are listeners. Children that are null or false are left out. */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) {
      node.addEventListener(name.slice(2), value);
    } else if (value !== null && value !== undefined) {
      node.setAttribute(name, value);
    }
  }
  node.append(...children.flat(Infinity).filter(child => child || child === 0));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

function replace(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

function section(id, title, controls, ...children) {
  const bar = html('div', {class: 'bar'}, html('h2', {}, title), controls);
  return html('section', {id, 'data-title': title, 'aria-label': title, tabindex: -1}, bar, children);
}

function remark(...children) {
  return html('p', {class: 'remark'}, children);
}

/** Buttons of which one is pressed. `titles` has a title for each value. */
function choice(label, titles, chosen, onChoose) {
  const buttons = Object.entries(titles).map(([value, title]) => {
    const choose = event => {
      for (const button of buttons) button.setAttribute('aria-pressed', button === event.target);
      onChoose(value);
    };
    return html('button', {'aria-pressed': value === chosen, onclick: choose}, title);
  });
  return html('span', {class: 'choice', role: 'group', 'aria-label': label}, buttons);
}

function legend(entries) {
  const entry = ([title, colour]) =>
      html('span', {}, html('span', {class: 'swatch', style: `background: var(--${colour})`}), title);
  return html('div', {class: 'legend'}, entries.map(entry));
}

/** A box within a table cell's track. `from` and `to` are shares of its width. */
function box(from, to, colour, style = '') {
  const place = `left: ${100 * from}%; width: max(1px, ${100 * (to - from)}%)`;
  return html('span', {style: `${place}; background: var(--${colour}); ${style}`});
}

/** Calls `draw` once `node` is on the page, and whenever its width changes. */
function drawToFit(node, draw) {
  let drawn = 0;
  const redraw = () => {
    if (node.clientWidth > 0 && node.clientWidth !== drawn) draw(drawn = node.clientWidth);
  };
  queueMicrotask(redraw);
  // Drawing changes the height, which the observer must not hear of while it runs.
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe(node);
}

/** In a notebook's frame, following the link itself would load the notebook. */
function linkTo(id, text, onFollow = null) {
  const follow = event => {
    event.preventDefault();
    event.stopPropagation();
    onFollow?.();
    const target = document.getElementById(id);
    target.focus({preventScroll: true});
    target.scrollIntoView();
  };
  return html('a', {href: `#${id}`, onclick: follow}, text);
}

const theme = {
  system: matchMedia('(prefers-color-scheme: dark)'),
  changes: new EventTarget(),

  isDark() {
    const chosen = document.documentElement.style.colorScheme;
    return chosen ? chosen === 'dark' : this.system.matches;
  },
  toggle() {
    document.documentElement.style.colorScheme = this.isDark() ? 'light' : 'dark';
    this.changes.dispatchEvent(new Event('change'));
  },
  onChange(listener) {
    for (const source of [this.system, this.changes]) source.addEventListener('change', listener);
  },
};
