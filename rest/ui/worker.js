// Reads what the worker's metrics say of the worker itself.

import { api } from './api.js';

const INFO = 'penstock_worker_info';
const CONNECTED = 'penstock_worker_kafka_connected';
const DELIVERY_TIMEOUT = 'penstock_worker_delivery_timeout_seconds';

/** @param {string} text */
const parseLabels = (text) => Object.fromEntries([...text.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)]
  .map(([, label, escaped]) => [label, escaped.replace(/\\(.)/g, (_, c) => (c === 'n' ? '\n' : c))]));

export async function readWorker() {
  /** @type {WorkerFacts} */
  const facts = { labels: {}, connected: false };
  for (const line of (await api.metrics([INFO, CONNECTED, DELIVERY_TIMEOUT])).split('\n')) {
    const [, name, labels = '', value] = line.match(/^(\w+)(?:\{(.*)\})? (\S+)$/s) ?? [];
    if (name === INFO) facts.labels = parseLabels(labels);
    else if (name === CONNECTED) facts.connected = Number(value) === 1;
    else if (name === DELIVERY_TIMEOUT) facts.deliveryTimeout = Number(value);
  }
  return facts;
}
