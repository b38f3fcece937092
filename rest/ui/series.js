// Turns the cluster's activity into a few minutes of history.

const HISTORY_MS = 180_000;
const SHORTEST_INTERVAL_MS = 500; // less makes a rate too noisy

/**
 * @typedef {{worker: string, time: number, written: number} & Partial<Record<Figure, number>>} Reading of one task
 * @typedef {{at: number, silent: Map<string, string>, connectors: Map<string, Map<number, Reading>>}} Sample
 */

/**
 * read times a rate by the clock of the task's own worker.
 * @param {TaskActivity} task @param {number} time @param {Reading | undefined} before @returns {Reading}
 */
function read({ worker_id: worker, written, lag, oldest_unacked_seconds: age }, time, before) {
  const reading = { worker, time, written, lag, age };
  if (before?.worker !== worker || time <= before.time) return reading;
  const added = written >= before.written ? written - before.written : written; // a restart counts from 0
  return { ...reading, rate: (added * 1000) / (time - before.time) };
}

/** @param {Reading[]} readings @param {Figure} figure */
function combine(readings, figure) {
  const known = readings.flatMap((reading) => reading[figure] ?? []);
  if (known.length === 0) return undefined;
  return known.reduce((a, b) => (figure === 'age' ? Math.max(a, b) : a + b));
}

export class History {
  /** @type {Sample[]} */
  #samples = [];

  /** @param {Activity} activity @param {number} at */
  add(activity, at) {
    const earlier = this.#samples.at(-1);
    if (earlier?.connectors.size && at - earlier.at < SHORTEST_INTERVAL_MS) return;
    const times = new Map(activity.workers.map((worker) => [worker.worker_id, worker.time_ms]));
    this.#push({
      at,
      silent: new Map(activity.workers.flatMap(({ worker_id: id, error }) => (error ? [[id, error]] : []))),
      connectors: new Map(Object.entries(activity.connectors).map(([name, { tasks }]) => [name,
        new Map(tasks.map((task) => [task.id, read(task, times.get(task.worker_id) ?? at, this.task(name, task.id))]))])),
    });
  }

  /** addGap keeps the last figures from passing for current ones. @param {number} at */
  addGap(at) { this.#push({ at, silent: new Map(), connectors: new Map() }); }

  /** @param {Sample} sample */
  #push(sample) { this.#samples = [...this.#samples.filter(({ at }) => sample.at - at <= HISTORY_MS), sample]; }

  /** silent says why each worker that gave no figures did not. @returns {Map<string, string>} */
  get silent() { return this.#samples.at(-1)?.silent ?? new Map(); }

  /** @param {Figure} figure @param {string} name @returns {Point[]} */
  points(figure, name) {
    return this.#samples.map(({ at, connectors }) => ({ at, value: combine([...connectors.get(name)?.values() ?? []], figure) }));
  }

  /** total is the latest figure for the whole cluster. @param {Figure} figure */
  total(figure) {
    return combine([...this.#samples.at(-1)?.connectors.values() ?? []].flatMap((tasks) => [...tasks.values()]), figure);
  }

  /** @param {string} name @param {number} id */
  task(name, id) { return this.#samples.at(-1)?.connectors.get(name)?.get(id); }
}
