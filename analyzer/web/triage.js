// Whether it was the network, for a host, a list of them or a job.

import {ask} from './api.js';
import {askDevice, cablesCard, deviceFacts, heading} from './devices.js';
import {h} from './dom.js';
import {askMap, fabricCard} from './fabric.js';
import {count, countOf, duration, moment, utc, words} from './format.js';
import {bullets, card, folded, incidentRow, joined, nameLink, prose, remark, sign, unknown, waiting} from './parts.js';
import {address, linkWith} from './state.js';

const PERIODS = ['10m', '30m', '2h', '12h', '1d', '7d'];
const USUAL_PERIOD = '2h';
const VERDICTS = {implicated: ['page', 'The network is implicated'], cleared: ['good', 'The network is cleared'],
                  unknown: ['unknown', 'It cannot be said whether it was the network']};

function periodPicker(since, until) {
  const submit = (event) => {
    event.preventDefault();
    const fields = event.target.elements;
    location.hash = linkWith({since: fields.since.value.trim(), until: fields.until.value.trim()});
  };
  const field = (name, label, value, placeholder) => h('label', null, label,
      h('input', {name, key: value, value, placeholder, spellcheck: 'false', title: 'An age such as 90m, or a time in UTC such as 2026-12-25 10:00'}));
  return h('form', {class: 'period', key: 'period', 'aria-label': 'Period', autocomplete: 'off', onsubmit: submit},
      h('span', {class: 'tabs'}, PERIODS.map((it) => h('a', {
        href: linkWith({since: it, until: null}), 'aria-current': it === since && !until && 'true'}, it))),
      field('since', 'From', since, USUAL_PERIOD), field('until', 'to', until, 'now'), h('button', null, 'Ask'));
}

function verdict(triage) {
  const [tone, text] = VERDICTS[triage.network] ?? VERDICTS.unknown;
  const watched = triage.seconds_watched === 0 ? 'There is no data for this period' :
      `${duration(triage.seconds_watched * 1000)} of ${duration(triage.seconds * 1000)} watched`;
  return h('section', {class: ['verdict', tone], id: 'triage', key: 'verdict', 'aria-label': 'Verdict'},
      h('h2', null, sign(tone), text), h('p', null, prose(triage.summary)),
      triage.advice && h('p', null, h('strong', null, 'Next step: '), prose(triage.advice)),
      remark(`${moment(triage.from)} to ${utc(triage.to)} · ${watched}`));
}

function findings(triage) {
  const noteOn = (it) => (triage.implicating.includes(it.id) ? 'This implicates the network.' : null);
  const [incidents, more] = folded('incidents', triage.incidents, 5);
  return h('div', {class: 'pair', key: 'pair'},
      h('div', null, card('Incidents in the period', triage.incidents_left_out > 0 && `${count(triage.incidents_left_out)} more are left out`,
          incidents.length > 0 ? h('ul', {class: 'incidents'}, incidents.map((it) => incidentRow(it, noteOn(it)))) : remark('None is on record.'), more)),
      h('div', null,
        triage.evidence.length > 0 && card('What this rests on', null, bullets(triage.evidence)),
        triage.warnings.length > 0 && card('What limits it', null, bullets(triage.warnings))));
}

function jobCard(job) {
  const hosts = job.culprit_hosts.slice(0, 12);
  return card('The job itself', `${job.state}, as of ${utc(job.at)}`,
      h('p', null, h('strong', null, `Verdict: ${words(job.verdict)}. `), prose(job.summary)),
      hosts.length > 0 && h('p', null, 'It waits for ', joined(hosts.map((it) => nameLink('host', it)))),
      job.advice && h('p', null, prose(job.advice)), bullets(job.warnings, 'muted'));
}

function hostsCard(hosts) {
  const [shown, more] = folded('hosts', hosts, 32);
  return card('Hosts', count(hosts.length), h('p', null, joined(shown.map((it) => nameLink('host', it)))), more);
}

export function triageView(type, name) {
  const {since = USUAL_PERIOD, until} = address();
  const reply = ask('v1/triage', {subject: name, subject_type: type === 'job' ? 'job' : 'hosts', since, until}, {everyS: 20});
  if (reply.error?.status === 404) return unknown(type, name, reply.error);
  const triage = reply.data;
  const isOneHost = type === 'host' && triage?.hosts.length === 1;
  const device = isOneHost && askDevice(triage.hosts[0]).data;
  const jobReply = type === 'job' ? ask(`v1/jobs/${encodeURIComponent(name)}`, {at: until}, {everyS: 30}) : null;
  const job = jobReply?.data;
  // The drawing is of the present, so it does not go with a period that is over.
  const isDrawn = triage && !until && (type === 'host' || Boolean(job && job.state !== 'ended'));
  return [
    // An age would mean another period to whoever opens the link later.
    heading(type === 'job' ? 'Job' : (triage && !isOneHost ? 'Hosts' : 'Host'),
            triage?.seconds > 0 ? {[type]: name, since: triage.from, until: triage.to} : {[type]: name, since, until}),
    h('h1', {class: 'name'}, name),
    device ? deviceFacts(device) : h('p', {class: 'times'}, triage && joined([
      countOf(triage.hosts.length, 'host'), job?.name, job?.user, job?.started_at && `Started ${utc(job.started_at)}`,
      job?.ended_at && `Ended ${utc(job.ended_at)}`].filter(Boolean), ' · ')),
    periodPicker(since, until),
    triage ? [verdict(triage), findings(triage)] : waiting(reply),
    job ? jobCard(job) : jobReply && triage && card('The job itself', null, waiting(jobReply)),
    isDrawn && fabricCard(askMap({[type]: name}), isOneHost ? 'its NICs' : 'these hosts’ NICs',
                          {only: triage.incidents.map((it) => it.id)}),
    device && !until && cablesCard(device),
    triage && !isOneHost && hostsCard(triage.hosts),
  ];
}
