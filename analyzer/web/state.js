// What is being looked at. All that is worth sharing is in the address, after the #.

const SUBJECTS = ['incident', 'host', 'job', 'port', 'switch', 'q'];

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// A plus is a plus, as in Slurm's job 123+1.
export function address() {
  const pairs = location.hash.slice(1).split('&').map((it) => it.match(/^([^=]+)=(.+)$/s));
  return Object.fromEntries(pairs.filter(Boolean).map(([, name, value]) => [name, decode(value)]));
}

// [type, name], or [] for the overview.
export function subject() {
  const here = address();
  const type = SUBJECTS.find((it) => it in here);
  return type ? [type, here[type]] : [];
}

export function hashOf(fields) {
  const encode = (text) => encodeURIComponent(text).replaceAll('%3A', ':');
  return '#' + Object.entries(fields).filter(([, value]) => value != null && value !== '')
      .map(([name, value]) => `${name}=${encode(value)}`).join('&');
}

// Another subject, beside the same list.
export function linkTo(type, name) {
  const {list, within} = address();
  return hashOf({[type === 'hosts' ? 'host' : type]: name, list, within});
}

export const linkWith = (changes) => hashOf({...address(), ...changes});

// What lasts only while one subject is on show, such as how many rows are unfolded.
export let local = {};
let onChange = () => {};

export function setLocal(changes) {
  local = {...local, ...changes};
  onChange();
}

export function forgetLocal() {
  local = {};
}

export function watch(listener) {
  onChange = listener;
}

// A browser may be set to keep nothing.
export function recall(name) {
  try {
    return localStorage.getItem(`fabricscope.${name}`);
  } catch {
    return null;
  }
}

export function remember(name, value) {
  try {
    localStorage.setItem(`fabricscope.${name}`, value);
  } catch {
    // It is then asked for again.
  }
}
