// A connector's stored offsets, and their reset.

import { actionButton } from './actions.js';
import { api } from './api.js';
import { h } from './dom.js';
import { Panel, table } from './panel.js';

/** @param {Record<string, unknown> | null} fields */
const describe = (fields) => Object.entries(fields ?? {}).map(([key, value]) => `${key}=${value}`).join(', ');

/** @param {Offset[]} offsets */
const describeAll = (offsets) => offsets.map(({ partition, offset }) => [describe(partition), describe(offset)])
  .toSorted(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }));

/** @param {App} app @param {string} name */
export function offsetsPart(app, name) {
  const panel = new Panel(app, 'Offsets', async () => describeAll(await api.offsets(name)));
  let outcome = '';
  const reset = async () => {
    outcome = '';
    outcome = await api.resetOffsets(name);
    await panel.load();
  };
  return {
    panel,
    /** @param {Connector} connector */
    draw({ status }) {
      const stopped = status.connector.state === 'STOPPED';
      if (!stopped) outcome = '';
      return panel.draw(
        (rows) => [table(['Partition', 'Offset'], rows, (row) => row, 'No offsets are stored.'), outcome && h('p', { class: 'hint' }, outcome)],
        actionButton(app, name, {
          label: 'Reset offsets',
          what: `Reset offsets of ${name}`,
          call: reset,
          danger: true,
          unavailable: !stopped && `Stop ${name} before you reset its offsets.`,
          question: `Delete all offsets of “${name}”? When it resumes it starts as a new connector would, and may write records again or skip some.`,
        }));
    },
  };
}
