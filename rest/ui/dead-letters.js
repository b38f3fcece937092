// The records that a connector has set aside, and their replay.

import { actionButton } from './actions.js';
import { api } from './api.js';
import { h } from './dom.js';
import { exact, plural } from './format.js';
import { Panel } from './panel.js';

const TOPIC = 'errors.deadletterqueue.topic.name';

/** @param {string} label @param {ShownBytes | null} bytes */
function entry(label, bytes) {
  const remarks = [bytes === null && 'null', bytes?.base64 && 'base64', bytes?.truncated && `the start of ${plural(bytes.size, 'byte')}`].filter(Boolean);
  return h('div', null, h('dt', null, label), h('dd', null, bytes?.text ?? bytes?.base64, remarks.length > 0 && h('span', { class: 'hint' }, ` (${remarks.join(', ')})`)));
}

/** @param {DeadLetter} letter */
const showLetter = ({ partition, offset, stage, cause, origin, record }) => h('li', { key: `${partition}/${offset}` },
  h('p', { class: 'hint' }, [origin || record.topic, record.time && new Date(record.time).toLocaleString(), stage].filter(Boolean).join(' · ')),
  h('p', { class: 'cause failed' }, cause || 'No cause was recorded.'),
  h('dl', { class: 'config' }, entry('key', record.key), entry('value', record.value), record.headers.map(({ name, value }) => entry(`header ${name}`, value))));

/** @param {DeadLetters} page */
const showLetters = ({ topic, letters, next, unowned }) => [
  h('p', { class: 'hint' }, next
    ? `These are the first ${exact(letters.length)} in the topic ${topic}. “penstock dead-letters” lists them all.`
    : `${plural(letters.length, 'record')} to replay, in the topic ${topic}.`,
  unowned > 0 && ` Left out: ${plural(unowned, 'record')} with no connector’s name.`),
  h('ul', { class: 'letters' }, letters.map(showLetter)),
];

/** @param {App} app @param {string} name */
export function deadLettersPart(app, name) {
  const panel = new Panel(app, 'Dead letters', () => api.deadLetters(name));
  let outcome = '';
  // The worker replays for a few seconds at a time, up to where the topic ended at first.
  async function replay() {
    let [delivered, filtered, failed, until] = [0, 0, 0, ''];
    try {
      do {
        const done = await api.replayDeadLetters(name, until);
        [delivered, filtered, failed, until] = [delivered + done.delivered, filtered + done.filtered, failed + done.failed, done.until ?? ''];
        outcome = `Replay: ${exact(delivered)} delivered, ${exact(filtered)} filtered out, ${exact(failed)} failed again.`;
      } while (until);
    } finally {
      await panel.load();
    }
  }
  return {
    panel,
    /** @param {Connector} connector */
    draw: ({ info }) => Boolean(info.config[TOPIC]) && panel.draw(
      (page) => [outcome && h('p', null, outcome), showLetters(page)],
      actionButton(app, name, {
        label: 'Replay all',
        what: `Replay dead letters of ${name}`,
        call: replay,
        question: `Send all dead letters of “${name}” through its present config? Those that fail again stay dead letters.`,
      })),
  };
}
