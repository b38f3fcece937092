// What a connector's status means, and the parts that every view shows it with.

import { h } from './dom.js';
import { plural } from './format.js';

// The first of these that the connector or a task is in stands for them all.
const BY_URGENCY = ['failed', 'stalled', 'stale', 'restarting', 'unassigned', 'stopped', 'paused', 'running'];

/** condition is a job's state, refined by the way that its trace begins. @param {Job} job */
export function condition({ state, trace = '' }) {
  if (state === 'FAILED') return 'failed';
  if (trace.startsWith('This view is stale')) return 'stale';
  return trace.startsWith('Stalled since') ? 'stalled' : state.toLowerCase();
}

/** @param {Status} status */
export function overall({ connector, tasks }) {
  const conditions = [connector, ...tasks].map(condition);
  return BY_URGENCY.find((c) => conditions.includes(c)) ?? conditions[0];
}

/** @param {Job} job */
const hasNotice = ({ trace = '' }) => /^Notice: /m.test(trace);

/** tone is the class that colours a job's trace. @param {Job} job */
export const tone = (job) => (hasNotice(job) && job.state !== 'FAILED' ? 'notice' : condition(job));

/** urgency is 0 unless the connector needs attention. @param {Status} status */
export function urgency(status) {
  const byState = ['stalled', 'failed'].indexOf(overall(status));
  return byState >= 0 ? 2 + byState : Number([status.connector, ...status.tasks].some(hasNotice));
}

/** @param {App} app @param {string} name of a condition */
export const pill = (app, name) =>
  (app.outdated ? h('span', { class: 'pill' }, `Was ${name}`) : h('span', { class: `pill ${name}` }, name[0].toUpperCase() + name.slice(1)));

/** @param {string} name */
export const linkTo = (name) => `#/connectors/${encodeURIComponent(name)}`;

/** @param {App} app */
export const backToList = (app) => h('a', { class: 'back', href: app.listHash }, '← All connectors');

/** @param {App} app @param {string} name */
export const missing = (app, name) => [
  backToList(app),
  h('h1', { tabindex: -1 }, h('bdi', null, name)),
  h('p', { class: 'panel empty' }, 'There is no connector of this name.'),
];

/** coverage says which tasks the figures leave out, if any. @param {App} app @param {Task[]} tasks */
export function coverage({ history: { silent } }, tasks) {
  const left = tasks.filter((task) => silent.has(task.worker_id));
  const causes = [...new Set(left.map((task) => task.worker_id))].map((id) => `${id} (${silent.get(id)})`);
  return left.length > 0 && `Figures leave out ${plural(left.length, 'task')} on ${causes.join(', ')}.`;
}
