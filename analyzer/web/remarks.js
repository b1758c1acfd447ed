// Acknowledging an incident, and notes on it.

import {askAllAgain, post} from './api.js';
import {h} from './dom.js';
import {sentence} from './format.js';
import {askOverview} from './list.js';
import {toast} from './parts.js';
import {local, recall, remember, setLocal} from './state.js';

const DONE = {ack: 'Acknowledged', unack: 'No longer acknowledged', notes: 'Note added'};

// For someone who logged in with a read token. It is forgotten when the page is left.
let adminToken = '';

async function order(incident, verb) {
  if (local.ordering) return;
  const by = document.getElementById('by').value.trim();
  const field = document.getElementById('note');
  const note = verb === 'notes' ? field.value.trim() : '';
  if (verb === 'notes' && !note) return field.focus();
  // A token's name signs it otherwise.
  if (!by && !askOverview().data?.caller) {
    setLocal({refused: {needsName: true, verb, id: incident.id}});
    return document.querySelector('#refusal input').focus();
  }
  remember('name', by);
  setLocal({ordering: true});
  const {error} = await post(`v1/incidents/${encodeURIComponent(incident.id)}/${verb}`, {by, note}, adminToken);
  if (error?.status === 401 || error?.status === 403) adminToken = '';
  setLocal({ordering: false, refused: error && {...error, verb, id: incident.id}});
  if (error) return document.getElementById('refusal')?.focus();
  if (verb === 'notes') field.value = '';
  toast(DONE[verb]);
  askAllAgain();
}

export function acknowledgeButton(incident) {
  if (incident.state !== 'open') return null;
  const verb = incident.acknowledged ? 'unack' : 'ack';
  return h('button', {type: 'button', id: 'ack', key: 'ack', class: verb === 'ack' && 'primary',
                      onclick: () => order(incident, verb)},
           verb === 'ack' ? 'Acknowledge' : 'Unacknowledge');
}

function nameForm(incident, verb) {
  const goOn = (event) => {
    event.preventDefault();
    document.getElementById('by').value = event.target.elements.signature.value;
    order(incident, verb);
  };
  return h('form', {class: 'refusal', id: 'refusal', key: 'name', onsubmit: goOn},
      h('p', null, h('strong', null, 'Who are you? '), 'Others will see the name, and this browser remembers it.'),
      h('div', {class: 'fields'},
        h('input', {name: 'signature', required: true, maxlength: 128, 'aria-label': 'Your name', placeholder: 'Your name'}),
        h('button', {class: 'primary'}, 'Go on')));
}

export function refusal(incident) {
  const {status, text, verb, id, needsName} = local.refused ?? {};
  if (id !== incident.id) return null;
  if (needsName) return nameForm(incident, verb);
  const retry = (event) => {
    event.preventDefault();
    adminToken = event.target.elements.token.value.trim();
    event.target.reset();
    order(incident, verb);
  };
  return h('form', {class: 'refusal', id: 'refusal', key: 'refusal', role: 'alert', tabindex: -1, onsubmit: retry},
      status === 0 ? h('p', null, h('strong', null, 'It may not have been recorded. '), `The analyzer did not answer: ${text}.`) :
                     h('p', null, h('strong', null, 'It was not recorded. '), sentence(text)),
      (status === 401 || status === 403) && h('div', {class: 'fields'},
          h('input', {name: 'token', type: 'password', required: true, autocomplete: 'off', pattern: '[ -~]+',
                      'aria-label': 'An admin token', placeholder: 'An admin token'}),
          h('button', null, 'Try again with it')));
}

export function noteForm(incident) {
  const submit = (event) => {
    event.preventDefault();
    order(incident, 'notes');
  };
  return h('form', {class: 'fields', key: 'note', autocomplete: 'off', onsubmit: submit},
      h('input', {id: 'note', maxlength: 1000, 'aria-label': 'A note', placeholder: 'A note for the next person'}),
      h('input', {id: 'by', maxlength: 128, 'aria-label': 'Your name', placeholder: 'Your name', value: recall('name')}),
      h('button', null, 'Add note'));
}
