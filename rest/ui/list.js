// The list of all connectors.

import { gauges } from './chart.js';
import { h } from './dom.js';
import { amount, exact, plural, shortClass } from './format.js';
import { condition, controls, coverage, linkTo, needsAttention, overall, pill, tone } from './status.js';

const FILTER_FROM = 6;

export function listView(app) {
  let filter = '';
  const setFilter = (event) => {
    filter = event.target.value;
    app.draw();
  };
  const matches = ([name, { status }]) => `${name} ${overall(status)}`.toLowerCase().includes(filter.trim().toLowerCase());

  return {
    title: 'Connectors',
    draw() {
      const all = [...app.connectors].sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }));
      const shown = all.filter(matches);
      return [
        h('div', { class: 'heading' },
          h('h1', { tabindex: -1 }, 'Connectors'),
          h('div', { class: 'actions' },
            (all.length >= FILTER_FROM || filter !== '') &&
              h('input', { type: 'search', placeholder: 'Filter by name or state', 'aria-label': 'Filter connectors', value: filter, oninput: setFilter }),
            h('a', { class: 'button primary', href: '#/new' }, 'New connector'))),
        all.length > 0 && totals(app, all.map(([, { status }]) => status)),
        shown.length > 0
          ? h('ul', { class: 'panel connectors' }, shown.map(([name, connector]) => row(app, name, connector)))
          : h('p', { class: 'panel empty' }, all.length > 0 ? 'No connector matches the filter.' : 'No connectors yet. Create one to move records into Kafka.'),
      ];
    },
  };
}

function totals(app, statuses) {
  const tasks = statuses.flatMap((status) => status.tasks);
  const troubled = statuses.filter(needsAttention).length;
  const rate = app.history.points('rate').at(-1)?.value;
  const total = (label, value, kind = '') => h('div', { class: `panel ${kind}` }, h('dt', null, label), h('dd', null, value));
  return h('dl', { class: 'totals' },
    total('Connectors', exact(statuses.length)),
    total('Tasks running', `${exact(running(tasks))} of ${exact(tasks.length)}`),
    total('Need attention', exact(troubled), troubled > 0 ? 'bad' : ''),
    total('On this worker', [rate === undefined ? '–' : amount(rate), h('span', { class: 'hint' }, ' records/s')]));
}

const running = (tasks) => tasks.filter((task) => condition(task) === 'running').length;

function row(app, name, { status, info }) {
  const state = overall(status);
  const jobs = [status.connector, ...status.tasks];
  const troubled = jobs.find((job) => job.trace && condition(job) === state) ?? jobs.find((job) => job.trace);
  const workers = [...new Set((status.tasks.length ? status.tasks : jobs).map((job) => job.worker_id).filter(Boolean))];
  const partial = coverage(status, app.workerID);
  return h('li', { key: name },
    h('div', { class: 'who' },
      h('a', { href: linkTo(name) }, h('bdi', null, name)),
      h('span', { class: 'hint' }, shortClass(info.config['connector.class']))),
    h('div', { class: 'how' },
      pill(state),
      h('span', { class: 'hint' }, plural(status.tasks.length, 'task'),
        workers.length > 0 && ` on ${workers.length === 1 ? workers[0] : plural(workers.length, 'worker')}`)),
    gauges(app.history, name, false),
    h('div', { class: 'actions' }, controls(app, name, status)),
    troubled && h('p', { class: `cause ${tone(troubled)}` },
      h('span', null, 'id' in troubled && `Task ${troubled.id}: `, troubled.trace.slice(0, 600))),
    partial && h('p', { class: 'hint wide' }, partial));
}
