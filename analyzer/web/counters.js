// The counters at both ends of a cable, from /v1/port.

import {h} from './dom.js';
import {ago, capital, clock, count, duration, sentence, words} from './format.js';
import {bullets, card, remark, table, waiting} from './parts.js';

const TROUBLES = [['errors', 'Errors received'], ['discards', 'Discards'], ['pauses_received', 'Pauses received'],
                  ['pauses_sent', 'Pauses sent'], ['link_downs', 'Link downs']];

const absent = (text = 'not counted') => h('span', {class: 'muted'}, text);
const figure = (value) => (value !== 0 && Math.abs(value) < 0.001 ? value.toExponential(1) : count(value));

function trouble(end, field) {
  const minutes = end.history.filter((it) => it[field] != null);
  if (minutes.length === 0) return absent();
  const total = minutes.reduce((sum, it) => sum + it[field], 0);
  if (total === 0) return '0';
  const last = minutes.findLast((it) => it[field] > 0);
  return [absent(`last at ${clock(last.from).slice(0, 5)} `), h('strong', null, count(total))];
}

function load(end, field) {
  const last = end.history.findLast((it) => it[field] != null);
  if (!last) return absent();
  return last[field] < 1 ? `${figure(last[field] * 1000)} Mb/s` : `${figure(last[field])} Gb/s`;
}

// A row for each fact, level and count that either end has.
function everything(ends) {
  const rows = new Map();
  ends.forEach((end, side) => {
    const put = (name, text) => rows.set(name, Object.assign(rows.get(name) ?? [absent('–'), absent('–')], {[side]: text}));
    for (const name of Object.keys(end.facts).sort()) put(name, end.facts[name]);
    for (const it of [...end.levels, ...end.counts]) {
      const text = it.value == null ? 'saturated' : (it.saturated ? 'at least ' : '') + figure(it.value);
      put(it.index == null ? it.name : `${it.name} [${it.index}]`, text);
    }
  });
  return [...rows].map(([name, cells]) => ({cells: [capital(words(name)), ...cells]}));
}

export function countersCard(reply) {
  const title = 'Counters at both ends';
  if (!reply.data) return card(title, null, waiting(reply));
  const ends = [reply.data.near, reply.data.far];
  const caveats = ends.flatMap((it) => [
    it.state === 'unread' && `Nothing reads the counters of ${it.name}.`,
    it.state === 'stale' && `Those of ${it.name} are stale: they were last read ${ago(it.read_at)}.`,
    it.problem && `${it.name}: ${sentence(it.problem)}`,
    it.counts.some((value) => value.saturated) && `A counter of ${it.name} is stuck at its ceiling, so it may hide more.`,
  ]).filter(Boolean);
  if (ends.every((it) => it.state === 'unread')) {
    return card(title, null, remark('Neither end is being read, so nothing is known of errors or discards there.'),
                bullets(caveats.filter((it) => !it.startsWith('Nothing reads')), 'muted'));
  }
  const headings = ['Counter', ...ends.map((it) => `>${it.name}`)];
  return card(title, `last ${duration(reply.data.history_seconds * 1000)}`,
      table(headings, [
        ...TROUBLES.map(([field, name]) => ({cells: [name, ...ends.map((it) => trouble(it, field))]})),
        {cells: ['Sending', ...ends.map((it) => load(it, 'tx_gbps'))]}]),
      bullets(caveats, 'muted'),
      h('details', null, h('summary', null, 'Every reading'), table(headings, everything(ends))));
}
