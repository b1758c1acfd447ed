// The analyzer's replies, kept fresh for as long as something on the page asks for them.

const PATIENCE_MS = 12000;
const RETRY_MS = 3000;

const entries = new Map();
let onNews = () => {};

function urlOf(path, parameters = {}) {
  // Relative, for a proxy's prefix; and without the password that the address bar may hold.
  const url = new URL(path, location.origin + location.pathname);
  url.search = Object.entries(parameters).filter(([, value]) => value != null)
      .map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join('&');
  return url.href;
}

// Resolves to {data} or {error: {status, text, nearest}}. The status is 0 if nothing answered.
async function call(url, options) {
  let response;
  try {
    response = await fetch(url, {cache: 'no-store', signal: AbortSignal.timeout(PATIENCE_MS), ...options});
    const body = await response.json();
    if (response.ok) return {data: body};
    return {error: {status: response.status, text: body.error, nearest: body.nearest ?? []}};
  } catch (error) {
    let text = 'it cannot be reached';
    if (error.name === 'TimeoutError') text = `it took more than ${PATIENCE_MS / 1000} s`;
    else if (response) text = `something else answered, with status ${response.status}`;
    return {error: {status: response?.status === 401 ? 401 : 0, text, nearest: []}};
  }
}

export const get = (path, parameters) => call(urlOf(path, parameters));

// A `token` is used for this order alone, in place of the browser's log-in.
export function post(path, body, token) {
  const headers = {'Content-Type': 'application/json'};
  if (token) headers.Authorization = `Bearer ${token}`;
  return call(urlOf(path), {method: 'POST', headers, body: JSON.stringify(body),
                            credentials: token ? 'omit' : 'same-origin'});
}

async function load(entry) {
  const {url, round} = entry;
  entry.busy = true;
  const {data, error} = await call(url);
  entry.busy = false;
  if (url !== entry.url || round !== entry.round) return load(entry);
  entry.error = error;
  // With no answer, the last one is still the best that there is.
  if (!error || (error.status !== 0 && error.status !== 401)) entry.data = data;
  if (data) Object.assign(entry, {heardAt: Date.now(), heardFrom: url});
  entry.dueAt = Date.now() + (error?.status === 0 ? RETRY_MS : entry.everyMs);
  // Each refusal would bring the browser's log-in box back.
  if (error?.status === 401) entry.dueAt = Infinity;
  onNews();
}

// Returns {data, error, heardAt}, each once it is known. A new `limit` keeps the earlier reply on
// show until its own has come.
export function ask(path, parameters = {}, {everyS = 5, whenHidden = false} = {}) {
  const key = urlOf(path, {...parameters, limit: null});
  if (!entries.has(key)) entries.set(key, {round: 0});
  const entry = entries.get(key);
  const url = urlOf(path, parameters);
  if (url !== entry.url) entry.dueAt = 0;
  return Object.assign(entry, {url, everyMs: everyS * 1000, whenHidden, wanted: true});
}

export function loadWhatIsDue() {
  for (const entry of entries.values()) {
    const isSeen = !document.hidden || entry.whenHidden || entry.dueAt === 0;
    if (isSeen && !entry.busy && entry.dueAt <= Date.now()) load(entry);
  }
}

// Runs `draw`, and from then on keeps only what it asked for.
export function following(draw) {
  for (const entry of entries.values()) entry.wanted = false;
  draw();
  for (const [key, entry] of entries) if (!entry.wanted) entries.delete(key);
  loadWhatIsDue();
}

export function askAllAgain() {
  for (const entry of entries.values()) Object.assign(entry, {dueAt: 0, round: entry.round + 1});
  loadWhatIsDue();
}

export function listen(listener) {
  onNews = listener;
}
