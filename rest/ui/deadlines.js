// Draws the three deadlines of a Pub/Sub connector on one line.

import { h } from './dom.js';

const TIMEOUT = 'producer.override.delivery.timeout.ms';
const EXPIRY = 'cache.expiration.deadline.sec';
const EXTENSION = 'max.ack.extension.period.sec';
const DEFAULT_TIMEOUT_SECONDS = 120;

export const DEADLINE_KEYS = [TIMEOUT, EXPIRY, EXTENSION];
const EVENTS = ['Send given up', 'Message nacked', 'Lease ends'];

/** @param {Map<string, Setting>} settings */
export const hasDeadlines = (settings) => settings.has(EXPIRY) && settings.has(EXTENSION);

// timeoutSetting describes the delivery timeout, which the producer declares
// and the connector does not. workerSeconds is the worker's own, if it has one.
/** @param {number | undefined} workerSeconds @returns {Definition} */
export function timeoutSetting(workerSeconds) {
  return {
    name: TIMEOUT,
    type: 'INT',
    default_value: String(Math.round((workerSeconds ?? DEFAULT_TIMEOUT_SECONDS) * 1000)),
    documentation: 'Milliseconds from receipt after which a send to Kafka is given up.' +
      (workerSeconds ? ' The default is this worker’s producer.delivery.timeout.ms.' : ''),
  };
}

// deadlineLine takes the text of each of DEADLINE_KEYS. Whether they are in
// order is the worker's verdict, which faults holds; this only draws them.
/** @param {string[]} texts @param {boolean[]} faults */
export function deadlineLine(texts, faults) {
  const seconds = texts.map((text, i) => (/^\s*\d+\s*$/.test(text) ? Number(text) / (DEADLINE_KEYS[i] === TIMEOUT ? 1000 : 1) : NaN));
  const end = Math.max(1, ...seconds.filter(Number.isFinite));
  const said = seconds.map((s) => (Number.isNaN(s) ? 'unknown' : `${s} s`));
  /** @param {number} s @param {number} i */
  const marker = (s, i) => {
    const x = `${(100 * s) / end}%`;
    const y = [18, 66, 18][i]; // neighbours are often close, so they take turns above and below
    return h('g', { class: faults[i] ? 'marker bad' : 'marker' },
      h('line', { x1: x, x2: x, y1: y, y2: 42 }),
      h('circle', { cx: x, cy: 42, r: 4 }),
      h('circle', { cx: x, cy: y, r: 11 }),
      h('text', { x, y }, i + 1));
  };
  return h('div', { class: 'deadlines' },
    h('svg', { height: 82, 'aria-hidden': 'true' },
      h('line', { class: 'axis', x1: 0, x2: '100%', y1: 42, y2: 42 }),
      h('text', { class: 'origin', x: 0, y: 24 }, 'received'),
      seconds.map((s, i) => Number.isFinite(s) && marker(s, i))),
    h('ol', null, EVENTS.map((event, i) => h('li', { class: faults[i] && 'bad' }, `${event} at `, h('b', null, said[i])))));
}
