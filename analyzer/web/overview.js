// The state of the whole fabric, in the header and as the first view.

import {h} from './dom.js';
import {askMap, fabricCard} from './fabric.js';
import {ago, byAnalyzer, count, countOf, percent, roughly, utc} from './format.js';
import {badge, bullets, card, prose, remark, sign, waiting} from './parts.js';
import {linkTo} from './state.js';

// [tone, a few words, a sentence]. Only current evidence reads as healthy.
function verdictOf({data, error}) {
  if (error) return ['unknown', 'No answer', 'The analyzer is not answering, so the state of the fabric is not known.'];
  const {status, pages, tickets, infos} = data;
  if (status.verdict === 'incidents') {
    const parts = [pages > 0 && `${count(pages)} to page for`, tickets > 0 && `${count(tickets)} for a ticket`,
                   infos > 0 && `${count(infos)} for information`];
    const open = countOf(pages + tickets + infos, 'open incident') + (pages > 0 && tickets + infos > 0 ? `, ${count(pages)} paging` : '');
    return [data.incidents[0].severity, open, `${parts.filter(Boolean).join(', ')}.`];
  }
  if (data.stale) return ['unknown', 'Evidence is stale', 'Nothing can be said of the fabric as it is now.'];
  return {
    maintenance: ['info', 'In maintenance', 'Every open incident is silenced.'],
    unexplained_loss: ['ticket', 'Unexplained loss', 'Probes are being lost, and no one component explains it so far.'],
    no_fault_found: ['good', 'No fault found', status.links_covered < status.links ?
        `That holds for the ${count(status.links_covered)} of ${count(status.links)} links that probes are known to cross.` :
        'Probes cross every link.'],
  }[status.verdict] ?? ['unknown', 'Not known', 'No probe has had a result lately, so nothing can be said of the fabric.'];
}

export function verdictBadge(reply) {
  if (!reply.data && !reply.error) return null;
  const [tone, text] = verdictOf(reply);
  return h('a', {href: linkTo('', '')}, badge(tone, text));
}

export function titleOf(reply) {
  return reply.data || reply.error ? `${verdictOf(reply)[1]} · fabricscope` : 'fabricscope';
}

export function banners({data, error, heardAt}) {
  const banner = (lead, ...rest) => h('p', {class: 'banner'}, h('strong', null, lead), ' ', ...rest);
  const since = data && ` What you see is from ${utc(byAnalyzer(heardAt))}.`;
  if (error?.status === 401) return banner('You are no longer logged in.', `The analyzer says: ${error.text}. Reload the page to log in.`, since);
  if (error) return banner('The analyzer is not answering:', `${error.text}.`, since, ' This page keeps trying.');
  return data?.stale && banner('The evidence is stale.', prose(data.stale));
}

function tiles(status) {
  const tile = (label, value, whole, isShort) => h('div', {class: ['tile', isShort && 'short']},
      h('dt', null, label), h('dd', null, isShort && sign('ticket'), h('strong', null, value), ' ', whole));
  const share = (label, part, whole) => tile(label, count(part), `of ${count(whole)}`, part < whole);
  const {probes_sent: sent, probes_lost: lost} = status;
  return h('dl', {class: 'tiles', key: 'tiles'},
      share('Hosts reporting', status.hosts_reporting, status.hosts),
      share('NICs probing', status.nics_probing, status.nics),
      share('Links covered', status.links_covered, status.links),
      sent > 0 ? tile(`Probes lost in ${status.window_seconds} s`, lost > 0 ? percent(lost / sent) : 'None', `of ${roughly(sent)}`) :
                 tile('Probes lost', 'No data', '', true),
      share('Ports with counters', status.ports_counted, status.links));
}

export function overviewView(reply) {
  if (!reply.data) return waiting(reply);
  const {status, incidents: [gravest], evidence_at: evidenceAt} = reply.data;
  const [tone, text, explanation] = verdictOf(reply);
  return [
    h('section', {class: ['verdict', tone], key: 'verdict'}, h('h1', null, sign(tone), text), h('p', null, explanation),
      gravest && !gravest.silenced_by && h('p', null, h('strong', null, 'Start with '),
          h('a', {href: linkTo('incident', gravest.id)}, gravest.summary), '. ', gravest.impact?.reason),
      remark(evidenceAt ? `Evidence up to ${utc(evidenceAt)}, ${ago(evidenceAt)}` : 'There is no evidence yet',
             status.evidence_at && status.evidence_at !== evidenceAt && `. The figures below are from ${utc(status.evidence_at)}`, '.')),
    evidenceAt && [tiles(status), fabricCard(askMap({}), '')],
    status.warnings.length > 0 && card('Warnings', null, bullets(status.warnings)),
    status.notes.length > 0 && card('Notes on the topology', null, bullets(status.notes)),
  ];
}
