// One connector: its charts, tasks and config.

import { api, HIDDEN } from './api.js';
import { gauges } from './chart.js';
import { h } from './dom.js';
import { amount, exact } from './format.js';
import { condition, controls, coverage, linkTo, overall, pill, tone } from './status.js';

export const backToList = () => h('a', { class: 'back', href: '#/' }, '← All connectors');

export const missing = (name) => [
  backToList(),
  h('h1', { tabindex: -1 }, h('bdi', null, name)),
  h('p', { class: 'panel empty' }, 'There is no connector of this name.'),
];

export function detailView(app, name) {
  async function remove() {
    if (!confirm(`Delete the connector “${name}”? Its offsets and its records in Kafka are kept.`)) return;
    if (await app.act(`Delete ${name}`, () => api.remove(name))) location.hash = '#/';
  }

  return {
    title: name,
    draw() {
      if (!app.connectors.has(name)) return missing(name);
      const { status, info } = app.connectors.get(name);
      const partial = coverage(status, app.workerID);
      return [
        backToList(),
        h('div', { class: 'heading' },
          h('div', { class: 'title' }, h('h1', { tabindex: -1 }, h('bdi', null, name)), pill(overall(status))),
          h('div', { class: 'actions' },
            controls(app, name, status),
            h('a', { class: 'button', href: `${linkTo(name)}/edit` }, 'Edit'),
            h('button', { type: 'button', class: 'danger', onclick: remove }, 'Delete'))),
        h('div', { class: 'charts' }, gauges(app.history, name, true)),
        partial && h('p', { class: 'hint' }, partial),
        h('section', { class: 'panel' },
          h('h2', null, 'Tasks'),
          h('ul', { class: 'jobs' }, [status.connector, ...status.tasks].map((job) => jobRow(app, name, job)))),
        h('section', { class: 'panel' }, h('h2', null, 'Config'), configList(info.config)),
      ];
    },
  };
}

function jobRow(app, name, job) {
  const isTask = 'id' in job;
  const label = isTask ? `Task ${job.id}` : 'Connector';
  const restart = () => app.act(`Restart task ${job.id} of ${name}`, () => api.restartTask(name, job.id));
  return h('li', { key: label },
    h('b', null, label),
    h('span', null, pill(condition(job))),
    h('span', { class: 'hint' }, job.worker_id || 'no worker', job.worker_id === app.workerID && ' (this worker)'),
    h('span', { class: 'hint figures' }, isTask && figures(app, name, job)),
    isTask && h('button', { type: 'button', 'aria-label': `Restart task ${job.id}`, onclick: restart }, 'Restart'),
    job.trace && h('pre', { class: `cause ${tone(job)}`, tabindex: 0 }, job.trace));
}

function figures(app, name, task) {
  const measured = app.history.task(name, task.id);
  if (!measured) return task.worker_id && task.worker_id !== app.workerID ? 'measured on its own worker' : '';
  return [`${exact(measured.written)} written`, measured.rate !== undefined && ` · ${amount(measured.rate)}/s`];
}

function configList(config) {
  return h('dl', { class: 'config' }, Object.keys(config).sort().map((key) =>
    h('div', { key }, h('dt', null, key), h('dd', { class: config[key] === HIDDEN && 'hint' }, config[key]))));
}
