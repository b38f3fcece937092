// Small live charts of a connector's throughput and lag.

import { h } from './dom.js';
import { amount, duration } from './format.js';

const WIDTH = 300;
const HEIGHT = 60;
const SHORTEST_SPAN_MS = 10_000;

/** @type {Record<Figure, {title: string, unit: string, show: (value: number) => string, note?: string}>} */
const FIGURES = {
  rate: { title: 'Throughput', unit: 'records/s', show: amount },
  lag: { title: 'Lag', unit: 'records behind', show: amount },
  age: { title: 'Lag', unit: 'oldest unacked', show: duration, note: '; the backlog in Pub/Sub is not included' },
};

// gauges returns a connector's two charts. Pub/Sub does not tell a subscriber
// its backlog, so there lag is the age of the oldest message that a task holds.
/** @param {App['history']} history @param {string} name @param {boolean} large */
export function gauges(history, name, large) {
  const lag = history.points('age', name).some((p) => p.value !== undefined) ? 'age' : 'lag';
  return [gauge('rate', history.points('rate', name), large), gauge(lag, history.points(lag, name), large)];
}

/** @param {Figure} figure @param {Point[]} points @param {boolean} large */
function gauge(figure, points, large) {
  const { title, unit, show, note } = FIGURES[figure];
  const known = points.filter((p) => p.value !== undefined);
  const now = points.at(-1)?.value;
  const peak = Math.max(0, ...known.map((p) => p.value ?? 0));
  const span = Math.max(SHORTEST_SPAN_MS, known.length ? points[points.length - 1].at - known[0].at : 0);
  const summary = known.length ? `peak ${show(peak)} in the last ${duration(Math.round(span / 1000))}` : 'no figures';
  return h('figure', { class: `gauge ${figure === 'rate' ? 'flow' : 'behind'} ${large ? 'panel large' : ''}` },
    large && h('h2', null, title),
    h('figcaption', null, h('b', null, now === undefined ? '–' : show(now)), ' ', now === undefined ? title.toLowerCase() : unit),
    h('svg', { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title}: ${summary}` },
      h('line', { class: 'floor', x1: 0, x2: WIDTH, y1: HEIGHT - 1, y2: HEIGHT - 1 }),
      shapes(points, span, Math.max(peak, 1))),
    large && h('p', { class: 'hint' }, summary, note));
}

// shapes draws each unbroken run of points, so that a gap stays a gap.
/** @param {Point[]} points @param {number} span @param {number} top */
function shapes(points, span, top) {
  /** @type {string[][][]} */
  const runs = [[]];
  for (const { at, value } of points) {
    if (value === undefined) runs.push([]);
    else runs[runs.length - 1].push([WIDTH * (1 - (points[points.length - 1].at - at) / span), HEIGHT - 1 - ((HEIGHT - 6) * value) / top].map((n) => n.toFixed(1)));
  }
  return runs.filter((run) => run.length > 1).map((run) => [
    h('path', { class: 'area', d: `M${run[0][0]},${HEIGHT} L${run.join(' ')} V${HEIGHT}Z` }),
    h('path', { class: 'line', d: `M${run.join(' ')}` }),
  ]);
}
