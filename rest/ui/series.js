// Turns scrapes of /metrics into a few minutes of history.

export const HISTORY_MS = 180_000;

const WORKER = 'penstock_worker_info';
const CONNECTED = 'penstock_worker_kafka_connected';
const DELIVERY_TIMEOUT = 'penstock_worker_delivery_timeout_seconds';

// What each per-task metric is called here. Those with a partition are added up.
const TASK_FIGURES = new Map([
  ['kafka_connect_source_task_source_record_write_total', 'written'],
  ['penstock_sink_written_records_total', 'written'],
  ['penstock_kafka_source_lag_records', 'lag'],
  ['penstock_sink_lag_records', 'lag'],
  ['penstock_pubsub_oldest_unacked_message_age_seconds', 'age'],
]);

export const METRIC_NAMES = [WORKER, CONNECTED, DELIVERY_TIMEOUT, ...TASK_FIGURES.keys()];

function* samples(text) {
  for (const line of text.split('\n')) {
    const [, name, labelText = '', value] = line.match(/^(\w+)(?:\{(.*)\})? (\S+)$/s) ?? [];
    if (!name) continue;
    const labels = [...labelText.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)]
      .map(([, label, escaped]) => [label, escaped.replace(/\\(.)/g, (_, c) => (c === 'n' ? '\n' : c))]);
    yield { name, labels: Object.fromEntries(labels), value: Number(value) };
  }
}

function parse(text, at) {
  const scrape = { at, worker: {}, connectors: new Map() };
  for (const { name, labels, value } of samples(text)) {
    if (name === WORKER) scrape.worker = labels;
    else if (name === CONNECTED) scrape.connected = value === 1;
    else if (name === DELIVERY_TIMEOUT) scrape.deliveryTimeout = value;
    else if (TASK_FIGURES.has(name)) {
      const task = entry(entry(scrape.connectors, labels.connector, new Map()), Number(labels.task), {});
      const figure = TASK_FIGURES.get(name);
      task[figure] = (task[figure] ?? 0) + value;
    }
  }
  return scrape;
}

function entry(map, key, initial) {
  if (!map.has(key)) map.set(key, initial);
  return map.get(key);
}

function addRates(scrape, earlier) {
  for (const [name, tasks] of scrape.connectors) {
    for (const [id, task] of tasks) {
      const before = earlier.connectors.get(name)?.get(id)?.written ?? 0;
      const added = task.written >= before ? task.written - before : task.written; // a restart counts from 0
      task.rate = (added * 1000) / (scrape.at - earlier.at);
    }
  }
}

function combine(tasks, figure) {
  const known = tasks.map((task) => task[figure]).filter(Number.isFinite);
  if (known.length === 0) return undefined;
  return known.reduce((a, b) => (figure === 'age' ? Math.max(a, b) : a + b));
}

export class History {
  #scrapes = [];

  get latest() { return this.#scrapes.at(-1); }

  // A load balancer may send each scrape to another worker, so only one
  // worker's scrapes are ever compared or drawn together.
  #ofWorker(scrape) { return this.#scrapes.filter((s) => s.worker.worker_id === scrape.worker.worker_id); }

  add(text, at) {
    const scrape = parse(text, at);
    this.#scrapes = this.#scrapes.filter((s) => at - s.at <= HISTORY_MS);
    const earlier = this.#ofWorker(scrape).at(-1);
    if (earlier && at - earlier.at < 500) return; // too close for a rate
    if (earlier) addRates(scrape, earlier);
    this.#scrapes.push(scrape);
  }

  // points gives a figure over time, for one connector or with no name for all.
  points(figure, name) {
    return (this.latest ? this.#ofWorker(this.latest) : []).map((scrape) => {
      const connectors = name === undefined ? [...scrape.connectors.values()] : [scrape.connectors.get(name) ?? new Map()];
      return { at: scrape.at, value: combine(connectors.flatMap((tasks) => [...tasks.values()]), figure) };
    });
  }

  task(name, id) { return this.latest?.connectors.get(name)?.get(id); }
}
