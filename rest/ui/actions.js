// The buttons that change something, and the notice that tells how it went.

import { api, messageOf } from './api.js';
import { byID, h, render } from './dom.js';

const NOTICE_MS = 4000;
const FOLLOW_UP_MS = 500;
// A change may put another button under the pointer, so all of them rest for this long.
const REST_MS = 700;

/** @type {Set<string>} the connectors with a change under way */
const busy = new Set();
let resting = false;
let noticeTimer = 0;

/**
 * @typedef {object} Action
 * @property {string} label is the button's text.
 * @property {string} what names the change in full.
 * @property {() => Promise<unknown>} call makes it.
 * @property {string | false} [unavailable] says why it cannot be made now.
 * @property {string} [question] must be confirmed first.
 * @property {boolean} [danger]
 */

/** @param {App} app @param {string} name of the connector @param {Action} action */
export function actionButton(app, name, { label, what, call, unavailable, question, danger }) {
  const onclick = () => {
    if (resting || busy.has(name)) return;
    if (unavailable) notify(unavailable);
    else if (!question || confirm(question)) act(app, name, what, call);
  };
  // A button that is only aria-disabled keeps the focus.
  const off = resting || busy.has(name) || Boolean(unavailable);
  return h('button', { type: 'button', class: danger && 'danger', 'aria-label': what, 'aria-disabled': off && 'true', title: unavailable, onclick }, label);
}

/** @param {App} app @param {string} name @param {string} what @param {Action['call']} call */
async function act(app, name, what, call) {
  busy.add(name);
  resting = true;
  setTimeout(() => {
    resting = false;
    app.draw();
  }, REST_MS);
  notify(`${what}…`, 'pending');
  app.draw();
  try {
    await call();
    notify(`${what}: accepted.`);
    await app.refresh();
    setTimeout(app.refresh, FOLLOW_UP_MS); // states follow a moment later
  } catch (error) {
    notify(`${what}: ${messageOf(error)}`, 'bad');
  }
  busy.delete(name);
  app.draw();
}

/** @param {string} text @param {'pending' | 'bad'} [kind] of a notice that stays */
function notify(text, kind) {
  const dismiss = () => render(byID('notice'));
  clearTimeout(noticeTimer);
  render(byID('notice'), h('p', { class: kind }, h('span', null, text), kind === 'bad' && h('button', { type: 'button', onclick: dismiss }, 'Dismiss')));
  if (!kind) noticeTimer = setTimeout(dismiss, NOTICE_MS);
}

/**
 * controls are the buttons that change a connector's state.
 * @param {App} app @param {string} name @param {Status} status
 */
export function controls(app, name, status) {
  const stopped = status.connector.state === 'STOPPED';
  const halted = stopped || [status.connector, ...status.tasks].some((job) => job.state === 'PAUSED');
  /** @param {string} label @param {(name: string) => Promise<unknown>} call @param {string | false} [unavailable] */
  const button = (label, call, unavailable) => actionButton(app, name, { label, what: `${label} ${name}`, call: () => call(name), unavailable });
  return [
    halted ? button('Resume', api.resume) : button('Pause', api.pause),
    button('Stop', api.stop, stopped && `${name} is stopped already.`),
    button('Restart', api.restart, stopped && `${name} is stopped, and has nothing to restart: resume it.`),
  ];
}
