// The list of all connectors, with those that need attention first.

import { controls } from './actions.js';
import { gauges } from './chart.js';
import { h, withText } from './dom.js';
import { amount, exact, plural, shortClass } from './format.js';
import { condition, coverage, linkTo, overall, pill, tone, urgency } from './status.js';

const FILTER_FROM = 6;
// Rows keep their places for this long after the pointer has moved over them.
const STEADY_MS = 2000;
const ATTENTION = '#/?attention=true';

/** @param {App} app @returns {View} */
export function listView(app) {
  // The filter is in the address, so that Back, a reload and a shared link keep it.
  const query = new URLSearchParams(location.hash.split('?')[1]);
  const remember = () => (app.listHash = query.size > 0 ? `#/?${query}` : '#/');
  remember();
  /** @type {string[]} */
  let names = [];
  let steadyUntil = 0;
  const steady = () => {
    steadyUntil = Date.now() + STEADY_MS;
  };
  let address = location.hash;
  const setFilter = withText((text) => {
    // A link changes the address before the next view opens. Typing in between must not undo that.
    if (location.hash !== address) return;
    if (text) query.set('filter', text);
    else query.delete('filter');
    history.replaceState(null, '', remember());
    address = location.hash;
    steadyUntil = 0;
    app.draw();
  });

  return {
    title: 'Connectors',
    draw() {
      const filter = query.get('filter') ?? '';
      const onlyTroubled = query.has('attention');
      const any = app.connectors.size > 0;
      if (Date.now() >= steadyUntil) names = select(app, filter, onlyTroubled);
      const rows = names.flatMap((name) => row(app, name) ?? []);
      return [
        h('div', { class: 'heading' },
          h('h1', { tabindex: -1 }, 'Connectors'),
          h('div', { class: 'actions' },
            (app.connectors.size >= FILTER_FROM || filter !== '') &&
              h('input', { type: 'search', placeholder: 'Filter by name or state', 'aria-label': 'Filter connectors', value: filter, oninput: setFilter }),
            h('a', { class: 'button primary', href: '#/new' }, 'New connector'))),
        any && totals(app),
        onlyTroubled && h('p', { class: 'hint' }, 'Only those that need attention. ', h('a', { href: '#/' }, 'Show all')),
        rows.length > 0
          ? h('ul', { class: 'panel connectors', onpointermove: steady, onpointerdown: steady }, rows)
          : h('p', { class: 'panel empty' }, any ? 'No connector matches the filter.' : 'No connectors yet. Create one to move records into or out of Kafka.'),
      ];
    },
  };
}

/** @param {App} app @param {string} filter @param {boolean} onlyTroubled */
function select(app, filter, onlyTroubled) {
  return [...app.connectors]
    .map(([name, { status }]) => ({ name, state: overall(status), rank: urgency(status) }))
    .filter(({ name, state, rank }) => (rank > 0 || !onlyTroubled) && `${name} ${state}`.toLowerCase().includes(filter.trim().toLowerCase()))
    .toSorted((a, b) => b.rank - a.rank || a.name.localeCompare(b.name, 'en', { numeric: true }))
    .map(({ name }) => name);
}

/** @param {App} app */
function totals(app) {
  const statuses = [...app.connectors.values()].map(({ status }) => status);
  const tasks = statuses.flatMap((status) => status.tasks);
  const running = tasks.filter((task) => condition(task) === 'running').length;
  const troubled = statuses.filter((status) => urgency(status) > 0).length;
  const partial = coverage(app, tasks);
  /** @param {string} label @param {Child} value @param {string} [unit] */
  const parts = (label, value, unit) =>
    [h('span', { class: 'hint' }, label), h('span', null, h('b', null, app.outdated ? '–' : value), unit && h('span', { class: 'hint' }, ` ${unit}`))];
  /** @param {Figure} figure */
  const total = (figure) => {
    const value = app.history.total(figure);
    return value === undefined ? '–' : amount(value);
  };
  return [
    h('div', { class: 'totals' },
      h('a', { class: troubled > 0 ? 'panel bad' : 'panel', href: ATTENTION }, parts('Need attention', exact(troubled), `of ${plural(statuses.length, 'connector')}`)),
      h('p', { class: 'panel' }, parts('Tasks running', exact(running), `of ${exact(tasks.length)}`)),
      h('p', { class: 'panel' }, parts('Cluster throughput', total('rate'), 'records/s')),
      h('p', { class: 'panel' }, parts('Cluster lag', total('lag'), 'records'))),
    partial && h('p', { class: 'hint' }, partial),
  ];
}

/** @param {App} app @param {string} name */
function row(app, name) {
  const connector = app.connectors.get(name);
  if (!connector) return null;
  const { status, info } = connector;
  const state = overall(status);
  const jobs = [status.connector, ...status.tasks];
  const troubled = jobs.find((job) => job.trace && condition(job) === state) ?? jobs.find((job) => job.trace);
  const workers = [...new Set((status.tasks.length ? status.tasks : jobs).map((job) => job.worker_id).filter(Boolean))];
  const partial = coverage(app, status.tasks);
  return h('li', { key: name },
    h('div', { class: 'who' },
      h('a', { href: linkTo(name) }, h('bdi', null, name)),
      h('span', { class: 'hint' }, shortClass(info.config['connector.class']))),
    h('div', { class: 'how' },
      pill(app, state),
      h('span', { class: 'hint' }, plural(status.tasks.length, 'task'),
        workers.length > 0 && ` on ${workers.length === 1 ? workers[0] : plural(workers.length, 'worker')}`)),
    gauges(app.history, name, false),
    h('div', { class: 'actions' }, controls(app, name, status)),
    troubled && h('p', { class: `cause ${tone(troubled)}` },
      h('span', null, 'id' in troubled && `Task ${troubled.id}: `, troubled.trace?.slice(0, 600))),
    partial && h('p', { class: 'hint wide' }, partial));
}
