// Keeps the page in step with the worker and with the address bar.

import { api } from './api.js';
import { detailView } from './detail.js';
import { h, render } from './dom.js';
import { formView } from './form.js';
import { listView } from './list.js';
import { History, METRIC_NAMES } from './series.js';

const POLL_MS = 2000;
const NOTICE_MS = 4000;

const byID = (id) => document.getElementById(id);
const main = document.querySelector('main');

let view;
let trouble = '';
let readAt;
let refreshes = 0;
let applied = 0;
let noticeTimer;

// app is what the views share.
const app = {
  connectors: undefined, // name -> {status, info}, once first read
  history: new History(),
  get workerID() { return this.history.latest?.worker.worker_id; },
  draw,
  refresh,
  act,
};

async function refresh() {
  const turn = ++refreshes;
  const [connectors, metrics] = await Promise.allSettled([api.connectors(), scrape()]);
  if (turn < applied) return;
  applied = turn;
  trouble = (connectors.reason ?? metrics.reason)?.message ?? '';
  if (connectors.value) [app.connectors, readAt] = [connectors.value, new Date()];
  else if (readAt) trouble += ` This page shows what it read at ${readAt.toLocaleTimeString()}, and keeps trying.`;
  draw();
}

async function scrape() {
  app.history.add(await api.metrics(METRIC_NAMES), Date.now());
  if (!app.history.latest.connected) await api.health(); // which fails with the cause
}

// act makes a change, tells how it went, and returns whether it was accepted.
async function act(what, call) {
  notify(`${what}…`);
  try {
    await call();
  } catch (error) {
    notify(`${what}: ${error.message}`, true);
    return false;
  }
  notify(`${what}: accepted.`);
  noticeTimer = setTimeout(notify, NOTICE_MS);
  await refresh();
  setTimeout(refresh, POLL_MS / 4); // states follow a moment later
  return true;
}

function notify(text, failed) {
  clearTimeout(noticeTimer);
  render(byID('notice'), text && h('p', { class: failed && 'bad' }, h('span', null, text),
    failed && h('button', { type: 'button', onclick: () => notify() }, 'Dismiss')));
}

function openView() {
  const [, section, encoded, action] = location.hash.split('/');
  if (section === 'new') return formView(app);
  try {
    if (section === 'connectors' && encoded) return (action === 'edit' ? formView : detailView)(app, decodeURIComponent(encoded));
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
  }
  return listView(app);
}

function draw() {
  const worker = app.history.latest?.worker;
  render(byID('banner'), trouble !== '' && h('p', null, trouble));
  render(byID('worker'), worker && [h('span', { class: trouble ? 'dot bad' : 'dot' }), h('span', null, worker.worker_id, h('span', { class: 'group' }, ` · ${worker.group}`))]);
  render(byID('flow'), worker?.flow && [h('a', { href: '../../ui' }, 'Flows'), ` / ${worker.flow.replace('->', ' → ')}`]);
  render(byID('build'), worker && `Penstock ${worker.version}`);
  if (!app.connectors) {
    render(main, h('p', { class: 'panel empty' }, 'Waiting for the worker…'));
    return;
  }
  view ??= openView();
  document.title = `${view.title} · Penstock`;
  render(main, view.draw());
}

async function poll() {
  try {
    if (!document.hidden || !app.connectors) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

addEventListener('hashchange', () => {
  view = undefined;
  main.replaceChildren();
  draw();
  scrollTo(0, 0);
  main.querySelector('h1')?.focus({ preventScroll: true });
});
document.addEventListener('visibilitychange', () => document.hidden || refresh());
draw();
poll();
