// One connector: its charts, tasks, warnings, dead letters, offsets and config.

import { actionButton, controls } from './actions.js';
import { api, HIDDEN } from './api.js';
import { gauges } from './chart.js';
import { deadLettersPart } from './dead-letters.js';
import { h } from './dom.js';
import { Draft } from './draft.js';
import { amount, exact } from './format.js';
import { mirrorParts } from './mirror.js';
import { offsetsPart } from './offsets.js';
import { backToList, condition, coverage, linkTo, missing, overall, pill, tone } from './status.js';

/** @param {App} app @param {string} name @returns {View} */
export function detailView(app, name) {
  const parts = [deadLettersPart(app, name), ...mirrorParts(app, name), offsetsPart(app, name)];
  /** @type {Draft | undefined} the stored config, for the worker's warnings about it */
  let stored;
  const remove = async () => {
    await api.remove(name);
    if (location.hash === linkTo(name)) location.hash = app.listHash;
  };

  return {
    title: name,
    polled() {
      stored?.retry();
      parts.forEach(({ panel }) => panel.polled());
    },
    draw() {
      const connector = app.connectors.get(name);
      if (!connector) return missing(app, name);
      const { status, info } = connector;
      if (JSON.stringify(stored?.original) !== JSON.stringify(info.config)) stored = new Draft(info.config, app.draw);
      const partial = coverage(app, status.tasks);
      return [
        backToList(app),
        h('div', { class: 'heading' },
          h('div', { class: 'title' }, h('h1', { tabindex: -1 }, h('bdi', null, name)), pill(app, overall(status))),
          h('div', { class: 'actions' },
            controls(app, name, status),
            h('a', { class: 'button', href: `${linkTo(name)}/edit` }, 'Edit'),
            actionButton(app, name, {
              label: 'Delete',
              what: `Delete ${name}`,
              call: remove,
              danger: true,
              question: `Delete the connector “${name}”? Its offsets and its records in Kafka are kept.`,
            }))),
        h('section', { class: 'panel' },
          h('h2', null, 'Tasks'),
          h('ul', { class: 'jobs' }, [status.connector, ...status.tasks].map((job) => jobRow(app, name, job)))),
        warningList(stored?.warnings ?? []),
        h('div', { class: 'charts' }, gauges(app.history, name, true)),
        partial && h('p', { class: 'hint' }, partial),
        parts.map((part) => part.draw(connector)),
        h('section', { class: 'panel', key: 'config' }, h('h2', null, 'Config'), configList(info.config)),
      ];
    },
  };
}

/** @param {string[]} warnings */
const warningList = (warnings) => warnings.length > 0 &&
  h('section', { id: 'warnings', class: 'panel part' }, h('h2', null, 'Warnings'), warnings.map((warning) => h('p', { class: 'cause notice' }, warning)));

/** @param {App} app @param {string} name @param {Job} job */
function jobRow(app, name, job) {
  const { id } = job;
  const label = id === undefined ? 'Connector' : `Task ${id}`;
  return h('li', { key: label },
    h('b', null, label),
    h('span', null, pill(app, condition(job))),
    h('span', { class: 'hint' }, job.worker_id || 'no worker', job.worker_id === app.worker?.labels.worker_id && ' (this worker)'),
    h('span', { class: 'hint figures' }, id !== undefined && figures(app, name, id)),
    id !== undefined && actionButton(app, name, { label: 'Restart', what: `Restart task ${id} of ${name}`, call: () => api.restartTask(name, id) }),
    job.trace && h('pre', { class: `cause ${tone(job)}`, tabindex: 0 }, job.trace));
}

/** @param {App} app @param {string} name @param {number} id */
function figures(app, name, id) {
  const task = app.history.task(name, id);
  return task && [`${exact(task.written)} written`, task.rate !== undefined && ` · ${amount(task.rate)}/s`, task.lag !== undefined && ` · ${exact(task.lag)} behind`];
}

/** @param {Config} config */
function configList(config) {
  return h('dl', { class: 'config' }, Object.keys(config).toSorted().map((key) =>
    h('div', { key }, h('dt', null, key), h('dd', { class: [HIDDEN, ''].includes(config[key]) && 'hint' }, config[key] || '(empty)'))));
}
