// What a copy between Kafka clusters holds: its topics and its consumer groups.

import { api } from './api.js';
import { h } from './dom.js';
import { exact } from './format.js';
import { Panel, table } from './panel.js';

/** @param {Connector} connector */
const isMirror = ({ info }) => /(^|\.)(Kafka|Mirror)Source(Connector)?$/.test(info.config['connector.class']?.trim());

/** @param {number} value is negative for an offset that does not exist. */
const offset = (value) => (value < 0 ? 'none' : exact(value));

/** @param {PartitionEnd[]} ends */
const showTopics = (ends) => [
  table(['Topic', 'Partition', 'Copied to', 'Source end', 'Target end'], ends,
    (end) => [end.topic, end.partition, end.target_topic, offset(end.source_end), offset(end.target_end)], 'No topic is selected.'),
  h('p', { class: 'hint' }, 'A record’s offset may differ between the clusters, so the two ends need not meet. Lag says what is left to copy.'),
];

/** @param {Group} group @returns {Child[][]} */
function groupRows(group) {
  const members = [group.live_on_source && 'source', group.live_on_target && 'target'].filter(Boolean).join(', ') || 'none';
  return [
    ...(group.problem ? [[group.group, members, '', '', group.problem, '']] : []),
    ...(group.partitions ?? []).map((at) => [
      group.group, members, `${at.topic}-${at.partition}`, offset(at.source_offset),
      [offset(at.target_offset), !at.exact && at.why && h('span', { class: 'hint' }, ` (${at.why})`)], offset(at.current_offset),
    ]),
  ];
}

/** @param {Translation} translation */
const showGroups = ({ groups, notes }) => [
  table(['Group', 'Members on', 'Partition', 'On the source', 'Translated', 'On the target'], (groups ?? []).flatMap(groupRows),
    (row) => row, 'No selected group has offsets in these topics.'),
  notes.map((note) => h('p', { class: 'hint' }, `Note: ${note}`)),
];

/** @param {App} app @param {string} name */
export function mirrorParts(app, name) {
  const topics = new Panel(app, 'Mirrored topics', () => api.mirroredPartitions(name));
  const groups = new Panel(app, 'Consumer groups', () => api.mirroredGroups(name));
  return [
    { panel: topics, draw: (/** @type {Connector} */ connector) => isMirror(connector) && topics.draw(showTopics) },
    { panel: groups, draw: (/** @type {Connector} */ connector) => isMirror(connector) && groups.draw(showGroups) },
  ];
}
