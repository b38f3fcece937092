// What a connector's status means, and the parts that every view shows it with.

import { api } from './api.js';
import { h } from './dom.js';
import { plural } from './format.js';

// The first of these that the connector or a task is in stands for them all.
const BY_URGENCY = ['failed', 'stalled', 'stale', 'restarting', 'unassigned', 'stopped', 'paused', 'running'];

// condition is a job's state, refined by the way that its trace begins.
export function condition({ state, trace = '' }) {
  if (state === 'FAILED') return 'failed';
  if (trace.startsWith('This view is stale')) return 'stale';
  return trace.startsWith('Stalled since') ? 'stalled' : state.toLowerCase();
}

export function overall({ connector, tasks }) {
  const conditions = [connector, ...tasks].map(condition);
  return BY_URGENCY.find((c) => conditions.includes(c)) ?? conditions[0];
}

const hasNotice = ({ trace = '' }) => /^Notice: /m.test(trace);

// tone is the class that colours a job's trace.
export const tone = (job) => (hasNotice(job) && job.state !== 'FAILED' ? 'notice' : condition(job));

export const needsAttention = (status) =>
  ['failed', 'stalled'].includes(overall(status)) || [status.connector, ...status.tasks].some(hasNotice);

export const pill = (name) => h('span', { class: `pill ${name}` }, name[0].toUpperCase() + name.slice(1));

export const linkTo = (name) => `#/connectors/${encodeURIComponent(name)}`;

// coverage says which tasks the charts leave out, if any.
export function coverage({ tasks }, workerID) {
  const away = tasks.filter((task) => task.worker_id && task.worker_id !== workerID);
  if (!workerID || away.length === 0) return null;
  const workers = [...new Set(away.map((task) => task.worker_id))].join(', ');
  if (away.length === tasks.length) return `No figures here: each worker measures its own tasks, and these run on ${workers}.`;
  return `Figures cover this worker only, and leave out ${plural(away.length, 'task')} on ${workers}.`;
}

// controls are the pause or resume button, and the restart button.
export function controls(app, name, status) {
  const halted = [status.connector, ...status.tasks].some((job) => ['PAUSED', 'STOPPED'].includes(job.state));
  const button = (verb, call) =>
    h('button', { type: 'button', 'aria-label': `${verb} ${name}`, onclick: () => app.act(`${verb} ${name}`, () => call(name)) }, verb);
  return [halted ? button('Resume', api.resume) : button('Pause', api.pause), button('Restart', api.restart)];
}
