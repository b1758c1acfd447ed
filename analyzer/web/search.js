// The search box with its suggestions, and the view of all matches.

import {ask, get} from './api.js';
import {h, show} from './dom.js';
import {count, countOf} from './format.js';
import {card, matchList, remark, waiting} from './parts.js';
import {address, linkTo, linkWith} from './state.js';

const PAUSE_MS = 150;
const PAGE = 50;

export function searchView(query) {
  const {after} = address();
  const reply = ask('v1/search', {q: query, limit: PAGE, after}, {everyS: 60});
  if (!reply.data) return waiting(reply);
  const {matches, nearest, total, next} = reply.data;
  const asked = h('span', {class: 'name'}, query);
  if (total === 0) {
    return [h('h1', null, 'Nothing matches ', asked),
            nearest.length > 0 && card('Nearest matches', null, matchList(nearest)),
            remark('Search takes a host or a Slurm host list, a switch, a rack, a port as DEVICE:PORT, an address, ',
                   'a cable label, a job, or an incident’s id.')];
  }
  const first = Number(after ?? 0);
  return [h('h1', null, `${countOf(total, 'match', 'matches')} for `, asked),
          card('Matches', total > PAGE && `${count(first + 1)} to ${count(first + matches.length)}`, matchList(matches),
               next && h('a', {class: 'button more', href: linkWith({after: next})}, 'Next'))];
}

export function startSearchBox() {
  const form = document.getElementById('search');
  const input = document.getElementById('query');
  const list = document.getElementById('suggestions');
  let offered = [];
  let chosen = -1;
  let timer;

  function offer(matches, note) {
    offered = matches;
    list.hidden = matches.length === 0 && !note;
    input.setAttribute('aria-expanded', !list.hidden);
    input.setAttribute('aria-activedescendant', chosen < 0 ? '' : `suggestion-${chosen}`);
    list.note = note;
    show(list, note && h('li', {class: 'muted', role: 'presentation', key: 'note'}, note), matches.map((it, at) => h('li', {
      id: `suggestion-${at}`, role: 'option', 'aria-selected': String(at === chosen),
      onmousedown: (event) => {
        event.preventDefault();
        go(linkTo(it.type, it.name));
      },
    }, h('span', {class: 'type'}, it.type), h('span', {class: 'name'}, it.name), h('span', {class: 'muted'}, it.detail))));
  }

  function close() {
    clearTimeout(timer);
    chosen = -1;
    offer([]);
  }

  function go(hash) {
    input.value = '';
    location.hash = hash;
    document.getElementById('view').focus({preventScroll: true});
    close();
  }

  async function suggest() {
    const query = input.value.trim();
    if (!query) return close();
    const {data} = await get('v1/search', {q: query, limit: 8});
    if (query !== input.value.trim() || document.activeElement !== input) return;
    chosen = -1;
    if (!data) offer([], 'The analyzer did not answer.');
    else if (data.total > 0) offer(data.matches, data.next && `The first 8 of ${count(data.total)}`);
    else offer(data.nearest, data.nearest.length > 0 ? 'Nothing matches. The nearest:' : 'Nothing matches.');
  }

  input.oninput = () => {
    chosen = -1;
    clearTimeout(timer);
    timer = setTimeout(suggest, PAUSE_MS);
  };
  input.onblur = close;
  input.onkeydown = (event) => {
    const step = {ArrowDown: 1, ArrowUp: -1}[event.key];
    if (!step || offered.length === 0) return;
    event.preventDefault();
    chosen = chosen < 0 && step < 0 ? offered.length - 1 : (chosen + step + offered.length) % offered.length;
    offer(offered, list.note);
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const query = input.value.trim();
    if (chosen >= 0) return go(linkTo(offered[chosen].type, offered[chosen].name));
    if (!query) return;
    const matches = (await get('v1/search', {q: query, limit: 2})).data?.matches ?? [];
    const sure = matches.length === 1 ? matches : matches.filter((it) => it.exact);
    go(sure.length === 1 ? linkTo(sure[0].type, sure[0].name) : linkTo('q', query));
  };
}
