// A switch, a port, and the cables of a device.

import {ask} from './api.js';
import {lossChart} from './chart.js';
import {countersCard} from './counters.js';
import {h} from './dom.js';
import {nounsOf} from './drawing.js';
import {askMap, fabricCard} from './fabric.js';
import {capital, count, countOf} from './format.js';
import {button, card, componentLink, copyLinkButton, incidentRow, isUnknown, joined, nameLink, remark, table, unknown,
        waiting} from './parts.js';
import {local, setLocal} from './state.js';

const FEW_CABLES = 16;
const MOST_CABLES = 512;
const AGENTS = {reporting: 'Its agent is reporting', paused: 'Its probes are paused', silent: 'Its agent is silent',
                stopped: 'Its agent is stopped', missing: 'No agent has registered for it'};
const STANDINGS = {traced: 'Known only from traces', stand_in: 'A stand-in for switches that do not show: its links are no cables'};

export const askDevice = (name) => ask('v1/device', {name, limit: local.cables ?? FEW_CABLES}, {everyS: 10});

export const heading = (type, link) => h('div', {class: 'heading', key: 'heading'}, h('span', {class: 'kind'}, type),
                                         h('span', {class: 'actions'}, copyLinkButton(link)));

export function deviceFacts(device) {
  return h('p', {class: 'times'}, joined([
    countOf(device.ports, device.type === 'host' ? 'NIC' : 'port'),
    device.rack && `Rack ${device.rack}`, device.position && `Position ${device.position}`,
    STANDINGS[device.standing],
    device.agent && h(device.agent === 'reporting' ? 'span' : 'strong', null, AGENTS[device.agent]),
    device.jobs.length > 0 && ['Runs ', joined(device.jobs.map((it) => nameLink('job', it)))],
  ].filter(Boolean), ' · '));
}

function probes(link) {
  if (link.state !== 'covered') return h('span', {class: 'muted'}, `Not known: ${link.reason}`);
  return h(link.lost > 0 ? 'strong' : 'span', null, `${count(link.lost)} of ${count(link.probes)}`);
}

export function cablesCard(device) {
  const shown = device.cables.length;
  return card('Cables', `probes lost in the last ${device.window_seconds} s, anywhere on paths that cross each; worst first`,
      table(['Port', 'Far end', '>Outbound', '>Inbound'], device.cables.map((it) => ({
        key: it.port,
        cells: [nameLink('port', it.port), [nameLink('port', it.far_end), it.label && h('span', {class: 'muted'}, ` cable ${it.label}`)],
                probes(it.out), probes(it.in)]}))),
      device.next && shown < MOST_CABLES && button(`Show more (${count(device.ports - shown)} left)`,
          () => setLocal({cables: Math.min(MOST_CABLES, shown * 4)}), {class: 'more'}));
}

function incidentsCard(component) {
  const reply = ask('v1/incidents', {state: 'all', since: '7d', component, limit: 10}, {everyS: 15});
  if (!reply.data) return card('Incidents', null, waiting(reply));
  const {incidents, next, warnings} = reply.data;
  return card('Incidents', next ? 'the latest 10' : 'last 7 days',
      incidents.length > 0 ? h('ul', {class: 'incidents'}, incidents.map((it) => incidentRow(it))) : remark('None is on record.'),
      warnings.map((it) => remark(it)));
}

const lossCard = (map) => {
  const chart = lossChart(map.data);
  return chart && card('Probes', 'UTC', chart);
};

export function switchView(name) {
  const reply = askDevice(name);
  if (isUnknown(reply)) return unknown('switch', name, reply.error);
  const map = askMap({switch: name});
  const device = reply.data;
  if (!device) return waiting(reply);
  const hasRole = device.tier > 0 && device.tier < 4 && device.standing !== 'stand_in';
  return [
    heading(hasRole ? `${capital(nounsOf(device.tier)[0])} switch` : capital(device.type), {switch: device.name}),
    h('h1', {class: 'name'}, device.name), deviceFacts(device),
    h('div', {class: 'pair', key: 'pair'}, h('div', null, incidentsCard(device.name)), h('div', null, lossCard(map))),
    fabricCard(map, 'it', {only: []}), cablesCard(device),
  ];
}

export function portView(name) {
  const reply = ask('v1/port', {name}, {everyS: 10});
  if (isUnknown(reply)) return unknown('port', name, reply.error);
  const map = askMap({port: name});
  const port = reply.data;
  if (!port) return waiting(reply);
  const device = ask('v1/device', {name: port.near.name.split(':')[0], limit: 1}, {everyS: 60}).data;
  return [
    heading('Port', {port: port.near.name}), h('h1', {class: 'name'}, port.near.name),
    h('p', {class: 'times'}, 'Cable ', componentLink('link', port.cable),
      device && [' · On ', nameLink(device.type, device.name), device.rack && `, rack ${device.rack}`,
                 device.position && `, position ${device.position}`]),
    h('div', {class: 'pair', key: 'pair'},
      h('div', null, incidentsCard(port.near.name), lossCard(map)), h('div', null, countersCard(reply))),
    fabricCard(map, 'it', {isLabelled: true, only: []}),
  ];
}
