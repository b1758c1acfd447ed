// Pieces that several views share.

import {ask} from './api.js';
import {h} from './dom.js';
import {ago, between, capital, count, sentence, utc, words} from './format.js';
import {hashOf, linkTo, local, setLocal, subject} from './state.js';

// Each has a shape and a word as well as a colour.
const SIGNS = {page: '▲', ticket: '◆', info: '●', good: '✓', unknown: '?'};

export const sign = (tone) => h('span', {class: ['sign', tone], 'aria-hidden': 'true'}, SIGNS[tone]);
export const badge = (tone, text) => h('span', {class: ['badge', tone]}, sign(tone), text);

export function severityBadge(incident) {
  if (incident.state === 'resolved') return badge('good', 'Resolved');
  return badge(incident.severity, incident.silenced_by ? 'Silenced' : capital(incident.severity));
}

export const nameLink = (type, name, text = name) => h('a', {class: 'name', href: linkTo(type, name)}, text);

// A link's name gives a way to each of its ports.
export function componentLink(type, name) {
  const ends = type === 'link' && name.match(/^(.*?)(<->|->)(.*)$/s);
  if (ends) {
    return h('span', {class: 'ends'}, nameLink('port', ends[1]), ends[2] === '->' ? ' → ' : ' ↔ ',
             nameLink('port', ends[3]));
  }
  if (['nic', 'host', 'switch', 'job'].includes(type)) return nameLink(type === 'nic' ? 'port' : type, name);
  return h('span', {class: 'name'}, name);
}

// A line may break after a link's arrow, but not at the hyphen of a name.
function keepNamesWhole(text) {
  return text.split(/(\S+?->|\S+-\S+)/).map((part, at) => (at % 2 ? h('span', {class: 'whole'}, part) : part));
}

// The analyzer's sentences put commands in backquotes.
export function prose(text) {
  return text.split(/`(fabricscope [^`]*)`/).map((part, at) => (at % 2 ? h('code', null, part) : keepNamesWhole(part)));
}

export function joined(items, separator = ', ') {
  return items.map((it, at) => [at > 0 && separator, it]);
}

export function card(title, aside, ...body) {
  return h('section', {class: 'card', key: title, 'aria-label': title},
           h('div', {class: 'card-head'}, h('h2', null, title), h('span', {class: 'aside'}, aside)), ...body);
}

// A heading that starts with > is of numbers.
export function table(headings, rows) {
  const align = (at) => headings[at].startsWith('>') && 'number';
  return h('div', {class: 'scroller'}, h('table', null,
      h('thead', null, h('tr', null, headings.map(
          (it, at) => h('th', {scope: 'col', class: align(at)}, it.replace(/^>/, ''))))),
      h('tbody', null, rows.map(({cells, ...attributes}) => h('tr', attributes, cells.map(
          (it, at) => h('td', {class: align(at)}, it)))))));
}

export const bullets = (texts, tone) => texts.length > 0 &&
    h('ul', {class: ['bullets', tone]}, texts.map((it) => h('li', null, prose(it))));

export const remark = (...text) => h('p', {class: 'muted'}, ...text);

export const button = (text, onclick, attributes) => h('button', {type: 'button', key: 'button', onclick, ...attributes}, text);

// The first few of a list, and a button for more.
export function folded(name, items, few) {
  const shown = local[name] ?? few;
  const more = items.length > shown && button(`Show more (${count(items.length - shown)} left)`,
      () => setLocal({[name]: shown + 100}), {class: 'more'});
  return [items.slice(0, shown), more];
}

// In place of a reply that has not come, or is a refusal.
export function waiting({error}) {
  if (!error) return h('p', {class: 'muted loading', key: 'waiting'}, 'Loading…');
  return h('p', {class: 'problem', key: 'waiting'},
           error.status === 0 ? `The analyzer did not answer: ${error.text}.` : prose(sentence(error.text)));
}

export const matchList = (matches) => h('ul', {class: 'matches'}, matches.map((it) => h('li', null,
    h('span', {class: 'type'}, it.type), nameLink(it.type, it.name), h('span', {class: 'muted'}, it.detail))));

export const isUnknown = ({error}) => [400, 404, 409].includes(error?.status);

export function unknown(type, name, error) {
  const found = ask('v1/search', {q: name.slice(0, 500), limit: 8}, {everyS: 60}).data;
  const others = error.nearest.map((it) => ({type, name: it, detail: ''}));
  const searched = [...found?.matches ?? [], ...found?.nearest ?? []];
  const near = searched.length > 0 && (others.length === 0 || searched[0].exact) ? searched : others;
  return [h('h1', null, `No such ${type}`), waiting({error}),
          near.length > 0 && card('Nearest matches', null, matchList(near))];
}

export function incidentRow(incident, note) {
  const [type, id] = subject();
  const isCurrent = type === 'incident' && incident.id === id;
  const {opened_at: began, resolved_at: resolved} = incident;
  const hindsight = incident.in_hindsight ? ' Found in hindsight.' : '';
  const reason = resolved ? `It lasted ${between(began, resolved)}, from ${utc(began)}.${hindsight}` : incident.impact?.reason;
  return h('li', {key: incident.id},
      h('a', {class: ['incident', incident.state === 'open' && incident.severity],
              href: linkTo('incident', incident.id), 'aria-current': isCurrent && 'true'},
        h('span', {class: 'line'}, severityBadge(incident), h('span', {class: 'kind'}, capital(words(incident.kind))),
          h('span', {class: 'when', title: `Began ${utc(began)}`}, ago(resolved ?? began))),
        h('span', {class: 'summary'}, prose(incident.summary)),
        h('span', {class: 'reason'}, prose(note ?? reason ?? '')),
        incident.acknowledged && h('span', {class: 'acked'}, `✓ Acknowledged by ${incident.acknowledged.by}`)));
}

let toastTimer;

export function toast(text) {
  const element = document.getElementById('toast');
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.textContent = ''), 3000);
}

// The clipboard's API is missing over plain HTTP.
function copyBySelecting(text) {
  const focused = document.activeElement;
  const field = document.body.appendChild(h('textarea', {class: 'unseen'}, text));
  field.select();
  const done = document.execCommand('copy');
  field.remove();
  focused?.focus();
  return done;
}

export async function copy(what, text) {
  const done = await navigator.clipboard?.writeText(text).then(() => true, () => false) || copyBySelecting(text);
  toast(done ? `${what} copied` : 'The browser did not allow copying');
}

export const copyLinkButton = (fields) => h('button', {
  type: 'button', key: 'copy', onclick: () => copy('Link', location.origin + location.pathname + hashOf(fields)),
}, 'Copy link');
