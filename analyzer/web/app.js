// The triage page. Each view is a function of the address and of the analyzer's latest replies,
// and is run again whenever either changes.

import {askAllAgain, following, listen, loadWhatIsDue} from './api.js';
import {portView, switchView} from './devices.js';
import {h, show} from './dom.js';
import {clock, now, setClock} from './format.js';
import {incidentView} from './incident.js';
import {askOverview, incidentList} from './list.js';
import {banners, overviewView, titleOf, verdictBadge} from './overview.js';
import {searchView, startSearchBox} from './search.js';
import {forgetLocal, linkTo, recall, remember, subject, watch} from './state.js';
import {triageView} from './triage.js';

const VIEWS = {
  incident: incidentView,
  host: (name) => triageView('host', name),
  job: (id) => triageView('job', id),
  port: portView,
  switch: switchView,
  q: searchView,
};

const byId = (id) => document.getElementById(id);
const showClock = () => (byId('clock').textContent = `${clock(now())} UTC`);
let shownSubject = subject().join(' ');
let wasAnswering = true;

function viewOf(overview) {
  const [type, name] = subject();
  try {
    return type ? VIEWS[type](name) : overviewView(overview);
  } catch (error) {
    // Leaving the last view up would pass it off as current.
    reportError(error);
    return h('p', {class: 'problem'}, `This view cannot be shown (${error.message}). Reload the page.`);
  }
}

function draw() {
  let hasComeBack = false;
  following(() => {
    const overview = askOverview();
    if (overview.data) setClock(overview.data.now, overview.heardAt);
    hasComeBack = !wasAnswering && !overview.error;
    wasAnswering = !overview.error;
    document.title = [subject()[1], titleOf(overview)].filter(Boolean).join(' · ');
    document.body.classList.toggle('outdated', Boolean(overview.error || overview.data?.stale));
    document.body.classList.toggle('focused', shownSubject !== '');
    showClock();
    show(byId('verdict'), verdictBadge(overview));
    show(byId('banners'), banners(overview));
    show(byId('list'), incidentList(overview));
    show(byId('view'), h('article', {key: shownSubject}, viewOf(overview)));
  });
  if (hasComeBack) askAllAgain();
}

function navigate() {
  const isNew = shownSubject !== subject().join(' ');
  const wasInView = byId('view').contains(document.activeElement);
  shownSubject = subject().join(' ');
  if (isNew) forgetLocal();
  draw();
  if (!isNew) return;
  byId('view').scrollTop = 0;
  if (wasInView) byId('view').focus({preventScroll: true});
  scrollTo(0, 0);
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  remember('theme', root.dataset.theme = isDark ? 'light' : 'dark');
}

function stepThroughList(step) {
  const rows = [...byId('list').querySelectorAll('a.incident')];
  const row = rows[Math.max(0, rows.findIndex((it) => it.hasAttribute('aria-current')) + step)];
  row?.focus();
  row?.click();
}

const KEYS = {
  '/': () => byId('query').focus(),
  '?': () => byId('help').showModal(),
  j: () => stepThroughList(1),
  k: () => stepThroughList(-1),
  n: () => byId('note')?.focus(),
  o: () => (location.hash = linkTo('', '')),
  t: switchTheme,
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || byId('help').open) return;
  if (event.target.matches('input')) {
    if (event.key === 'Escape') byId('view').focus({preventScroll: true});
  } else if (event.key === 'Enter' && event.target.matches('#list a.incident[aria-current]')) {
    byId('view').focus();
  } else if (Object.hasOwn(KEYS, event.key)) {
    event.preventDefault();
    KEYS[event.key]();
  }
}

function tick() {
  showClock();
  loadWhatIsDue();
}

if (recall('theme')) document.documentElement.dataset.theme = recall('theme');
byId('theme').onclick = switchTheme;
byId('keys').onclick = KEYS['?'];
byId('close-help').onclick = () => byId('help').close();
addEventListener('keydown', onKey);
addEventListener('hashchange', navigate);
document.addEventListener('visibilitychange', tick);
listen(draw);
watch(draw);
startSearchBox();
draw();
setInterval(tick, 1000);
