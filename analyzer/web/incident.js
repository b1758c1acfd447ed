// One incident: what to do, where, and why that is believed.

import {ask} from './api.js';
import {lossChart} from './chart.js';
import {countersCard} from './counters.js';
import {h} from './dom.js';
import {askMap, fabricCard} from './fabric.js';
import {ago, between, capital, confidence, count, countOf, moment, now, percent, utc, words} from './format.js';
import {bullets, button, card, componentLink, copy, copyLinkButton, folded, isUnknown, joined, nameLink, prose, remark,
        severityBadge, table, unknown, waiting} from './parts.js';
import {acknowledgeButton, noteForm, refusal} from './remarks.js';
import {address, linkWith} from './state.js';

// An open incident that has gone unseen for this long says so.
const NO_LONGER_SEEN_MS = 30000;

const pathOf = (id) => `v1/incidents/${encodeURIComponent(id)}`;

function times(incident) {
  const {opened_at: began, last_seen_at: seen, resolved_at: resolved, acknowledged} = incident;
  const isQuiet = !resolved && now() - Date.parse(seen) > NO_LONGER_SEEN_MS;
  return h('p', {class: 'times'}, joined([
    `Began ${utc(began)}, ${ago(began)}`,
    resolved ? `Resolved ${utc(resolved)}, after ${between(began, resolved)}` : `Last seen ${ago(seen)}`,
    incident.in_hindsight && 'Found in hindsight, after an outage',
    isQuiet && 'It stays open until there is evidence that it is over',
    acknowledged && h('strong', null, `✓ Acknowledged by ${acknowledged.by} at ${utc(acknowledged.at)}`),
  ].filter(Boolean), ' · '));
}

function where(incident) {
  const [suspect] = incident.suspects;
  if (!suspect) return null;
  const others = incident.suspects.length - 1;
  const placeOf = (it) => [it.rack && `rack ${it.rack}`, it.position && `position ${it.position}`].filter(Boolean).join(', ');
  return h('section', {class: 'where', key: 'where', 'aria-label': 'Where'}, h('h2', null, 'Where'),
      h('p', {class: 'lead'}, componentLink(suspect.type, suspect.name)),
      h('p', null, h('strong', null, confidence(suspect.confidence)), ' likely',
        others > 0 && suspect.confidence < 0.9 && h('strong', null, `, and it may be ${others > 1 ? `one of ${count(others)} others` : 'one other'}`)),
      suspect.places.map((it) => h('p', null, h('span', {class: 'name'}, it.device), `: ${placeOf(it) || 'place not known'}`)),
      suspect.label && h('p', null, 'Cable label ', h('span', {class: 'name'}, suspect.label)));
}

function impact(incident) {
  const {reason, hosts, capacity_left: left, capacity_at: at} = incident.impact ?? {};
  const [jobs, more] = folded('jobs', incident.affected_jobs, 6);
  const line = (...parts) => h('p', null, ...parts);
  return h('section', {key: 'impact', 'aria-label': 'Impact'}, h('h2', null, 'Impact'),
      reason ? line(prose(reason)) : remark('It has not been weighed.'),
      jobs.length > 0 && line(jobs.length > 1 ? 'Triage the jobs ' : 'Triage job ', joined(jobs.map((it) => nameLink('job', it))), more),
      incident.slowdown != null && line(`Steps take ${incident.slowdown.toFixed(2)} times as long`),
      incident.network && line('The network is ', h('strong', null, incident.network)),
      (hosts > 0 || left != null) && remark(joined([
        hosts > 0 && `Cabled to ${countOf(hosts, 'host')}`,
        left != null && [`${percent(left)} of uplink capacity left at `, nameLink('switch', at)]].filter(Boolean), ' · ')),
      incident.silenced_by && line('Silenced by ', h('span', {class: 'name'}, incident.silenced_by)),
      incident.actions.length > 0 && line('Recovery: ', joined(incident.actions.map((it) => h('code', null, `fabricscope actions ${it}`)))));
}

function nextStep(incident) {
  const isOpen = incident.state === 'open';
  return h('section', {class: ['next', !isOpen && 'past'], key: 'next', 'aria-label': 'Next step'},
      h('h2', null, isOpen ? 'Next step' : 'The advice was'), h('p', null, prose(incident.advice)),
      incident.part_of && h('p', null, 'It became part of ', nameLink('incident', incident.part_of), '.'));
}

function timeline(incident, map) {
  const said = (it, verb) => ({at: it.at, human: true, text: [h('strong', null, `${it.by} ${verb}`), it.text && `: ${it.text}`]});
  const events = [
    {at: incident.opened_at, text: 'The fault began, as far as the evidence shows.'},
    ...incident.timeline.map((it) => ({at: it.at, text: prose(it.text)})),
    ...incident.acknowledged ? [said(incident.acknowledged, 'acknowledged')] : [],
    ...incident.notes.map((it) => said(it, 'noted')),
  ].sort((a, b) => new Date(a.at) - new Date(b.at));
  return card('Timeline', 'UTC', lossChart(map, [[incident.opened_at, 'began'], [incident.resolved_at, 'resolved']]),
      h('ol', {class: 'events'}, events.map((it) => h('li', {class: it.human && 'human'},
          h('time', {datetime: it.at}, moment(it.at)), h('span', null, it.text)))),
      noteForm(incident));
}

function suspects(incident) {
  const [shown, more] = folded('suspects', incident.suspects, 5);
  return card('Suspects', incident.suspects.length > 1 && 'alternatives, likeliest first',
      table(['Component', 'Type', '>Confidence'], shown.map((it) => ({
        key: it.name, cells: [componentLink(it.type, it.name), it.type, confidence(it.confidence)]}))), more);
}

function ruledOut(incident) {
  const [shown, more] = folded('ruledOut', incident.ruled_out, 6);
  return shown.length > 0 && card('Ruled out', null, h('ul', {class: 'ruled-out'}, shown.map(
      (it) => h('li', {key: it.name}, componentLink(it.type, it.name), h('span', {class: 'muted'}, capital(it.reason))))), more);
}

function counters(incident) {
  const [suspect] = incident.suspects;
  if (incident.state !== 'open' || !['link', 'nic'].includes(suspect?.type)) return null;
  return countersCard(ask('v1/port', {name: suspect.name.split(/<?->/)[0]}, {everyS: 10}));
}

// It is asked for once, so that it holds still while it is being copied.
function ticket(incident) {
  const reply = ask(`${pathOf(incident.id)}/ticket`, {}, {everyS: Infinity});
  return card("Technician's ticket", reply.data && button('Copy text', () => copy('Ticket', reply.data.text)),
              reply.data ? h('pre', {id: 'ticket'}, reply.data.text) : waiting(reply));
}

export function incidentView(id) {
  const reply = ask(pathOf(id));
  if (isUnknown(reply)) return unknown('incident', id, reply.error);
  const map = askMap({incident: id});
  const incident = reply.data;
  if (!incident) return waiting(reply);
  const hasTicket = 'ticket' in address();
  return [
    h('div', {class: 'heading', key: 'heading'}, severityBadge(incident),
      h('span', {class: 'kind'}, capital(words(incident.kind))), h('span', {class: 'name muted'}, incident.id),
      h('span', {class: 'actions'}, acknowledgeButton(incident),
        h('a', {class: 'button', id: 'to-ticket', href: linkWith({ticket: hasTicket ? null : 1})}, hasTicket ? 'Hide ticket' : 'Ticket'),
        copyLinkButton({incident: incident.id}))),
    h('h1', null, prose(incident.summary)),
    times(incident),
    refusal(incident),
    hasTicket && ticket(incident),
    h('div', {class: ['brief', incident.state === 'open' && incident.severity], key: 'brief'},
      nextStep(incident), where(incident), impact(incident)),
    fabricCard(map, incident.suspects[0]?.confidence < 0.9 ? 'the suspects' : 'it', {isLabelled: true}),
    h('div', {class: 'pair', key: 'pair'},
      h('div', null, timeline(incident, map.data), counters(incident)),
      h('div', null,
        card('Evidence', null, bullets(incident.evidence.map((it) => it.text)) || remark('None is recorded.')),
        suspects(incident), ruledOut(incident))),
  ];
}
