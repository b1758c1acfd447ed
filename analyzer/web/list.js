// The incidents at the side: open ones by impact, or resolved ones by time.

import {ask} from './api.js';
import {h} from './dom.js';
import {count} from './format.js';
import {button, incidentRow, remark, waiting} from './parts.js';
import {address, linkWith, setLocal} from './state.js';

const PERIODS = {'1d': '24 hours', '7d': '7 days', '30d': '30 days'};
const MOST_LISTED = 1000;

const limits = {open: 100, resolved: 25};

export const askOverview = () => ask('v1/overview', {limit: limits.open}, {whenHidden: true});

function more(list, text) {
  if (limits[list] >= MOST_LISTED) return remark('There are more. ', h('code', null, 'fabricscope incidents'), ' lists them all.');
  return button(text, () => {
    limits[list] = Math.min(MOST_LISTED, limits[list] * 3);
    setLocal({});
  }, {class: 'more'});
}

const rows = (incidents) => h('ul', {class: 'incidents'}, incidents.map((it) => incidentRow(it)));

function open(reply) {
  if (!reply.data) return waiting(reply);
  const {incidents, incidents_left_out: leftOut, stale} = reply.data;
  if (incidents.length === 0) return remark(stale || reply.error ? 'None was open when the evidence ended.' : 'No incident is open.');
  return [rows(incidents), leftOut > 0 && more('open', `Show more (${count(leftOut)} left)`)];
}

function resolved(within) {
  const reply = ask('v1/incidents', {state: 'resolved', since: within, limit: limits.resolved}, {everyS: 20});
  const picker = h('div', {class: 'tabs small', key: 'within'}, Object.entries(PERIODS).map(
      ([it, text]) => h('a', {href: linkWith({within: it}), 'aria-current': it === within && 'true'}, text)));
  if (!reply.data) return [picker, waiting(reply)];
  const {incidents, next, warnings} = reply.data;
  return [picker, incidents.length > 0 ? rows(incidents) : remark('None was resolved in this period.'),
          warnings.map((it) => remark(it)), next && more('resolved', 'Show older')];
}

export function incidentList(overview) {
  const {list, within = '1d'} = address();
  const total = overview.data && overview.data.incidents.length + overview.data.incidents_left_out;
  return [
    h('div', {class: 'tabs', key: 'tabs'},
      h('a', {href: linkWith({list: null, within: null}), 'aria-current': list !== 'resolved' && 'true'},
        'Open', total != null && ` (${count(total)})`),
      h('a', {href: linkWith({list: 'resolved'}), 'aria-current': list === 'resolved' && 'true'}, 'Resolved')),
    list === 'resolved' ? resolved(within) : open(overview),
  ];
}
