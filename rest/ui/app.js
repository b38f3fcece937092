// Keeps the page in step with the worker and with the address bar.

import { api, messageOf } from './api.js';
import { detailView } from './detail.js';
import { byID, h, render } from './dom.js';
import { Form } from './form.js';
import { listView } from './list.js';
import { History } from './series.js';
import { readWorker } from './worker.js';

const POLL_MS = 2000;
const SLOW_MS = 5000;

const main = byID('main');

/** @type {View | undefined} */
let view;
/** @type {Date | undefined} */
let readAt;
const troubles = { connectors: '', worker: '' };
let refreshes = 0;
let applied = 0;
let measuring = false;

/** @type {App} */
const app = {
  connectors: new Map(),
  get outdated() { return troubles.connectors !== ''; },
  history: new History(),
  listHash: '#/',
  draw,
  refresh,
};

async function refresh() {
  const turn = ++refreshes;
  /** @param {string} trouble */
  const settle = (trouble) => {
    applied = turn;
    troubles.connectors = trouble;
    if (trouble) app.history.addGap(Date.now());
    else view?.polled?.();
    draw();
  };
  measure();
  const slow = setTimeout(() => turn > applied && settle('The worker is slow to answer.'), SLOW_MS);
  const answer = await api.connectors().catch(messageOf);
  clearTimeout(slow);
  if (turn < applied) return;
  if (answer instanceof Map) [app.connectors, readAt] = [answer, new Date()];
  settle(answer instanceof Map ? '' : answer);
}

// measure runs beside refresh, so that a silent worker elsewhere holds no status up.
async function measure() {
  if (measuring) return;
  measuring = true;
  const [worker, activity] = await Promise.allSettled([checkWorker(), api.activity()]);
  if (activity.status === 'fulfilled') app.history.add(activity.value, Date.now());
  else app.history.addGap(Date.now());
  const failed = [worker, activity].find((result) => result.status === 'rejected');
  troubles.worker = failed ? messageOf(failed.reason) : '';
  measuring = false;
  draw();
}

async function checkWorker() {
  app.worker = await readWorker();
  if (!app.worker.connected) await api.health(); // which fails with the cause
}

/** @returns {View} */
function openView() {
  const [, section, encoded, action] = location.hash.split('/');
  if (section === 'new') return new Form(app);
  try {
    if (section === 'connectors' && encoded) {
      const name = decodeURIComponent(encoded);
      return action === 'edit' ? new Form(app, name) : detailView(app, name);
    }
  } catch (error) {
    if (!(error instanceof URIError)) throw error;
  }
  return listView(app);
}

function draw() {
  const worker = app.worker?.labels;
  const trouble = troubles.connectors || troubles.worker;
  const since = app.outdated && readAt && ` This page shows what it read at ${readAt.toLocaleTimeString()}, and keeps trying.`;
  render(byID('banner'), trouble !== '' && h('p', null, trouble, since));
  render(byID('worker'), worker && [h('span', { class: trouble ? 'dot bad' : 'dot' }), h('span', null, worker.worker_id, h('span', { class: 'group' }, ` · ${worker.group}`))]);
  render(byID('flow'), worker?.flow && [h('a', { href: '../../ui' }, 'Flows'), ` / ${worker.flow.replace('->', ' → ')}`]);
  render(byID('build'), worker && `Penstock ${worker.version}`);
  main.classList.toggle('outdated', app.outdated);
  if (!readAt) {
    render(main, h('p', { class: 'panel empty' }, 'Waiting for the worker…'));
    return;
  }
  view ??= openView();
  document.title = `${view.title} · Penstock`;
  render(main, view.draw());
}

async function poll() {
  try {
    if (!document.hidden || !readAt) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

addEventListener('hashchange', ({ oldURL }) => {
  if (view?.unsaved && !confirm('Leave this form? What you entered is not saved.')) {
    history.pushState(null, '', new URL(oldURL).hash);
    return;
  }
  view = undefined;
  main.replaceChildren();
  draw();
  scrollTo(0, 0);
  main.querySelector('h1')?.focus({ preventScroll: true });
});
addEventListener('beforeunload', (event) => view?.unsaved && event.preventDefault());
// The second click of a double click would land on whatever the first has put there.
addEventListener('click', (event) => {
  if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest('a, button')) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
// So would the repeats of a key that is held down.
addEventListener('keydown', (event) => event.repeat && event.key === 'Enter' && event.preventDefault());
document.addEventListener('visibilitychange', () => document.hidden || refresh());
draw();
poll();
