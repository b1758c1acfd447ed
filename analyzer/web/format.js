// Numbers and times as the command line prints them. Times are UTC, and ages go by the analyzer's
// clock, since the browser's may be wrong.

let skewMs = 0;

export function setClock(analyzerTime, heardAt) {
  const skew = Date.parse(analyzerTime) + 500 - heardAt;
  if (Math.abs(skew - skewMs) > 2000) skewMs = skew;
}

export const now = () => Date.now() + skewMs;
export const byAnalyzer = (browserTime) => browserTime + skewMs;

const iso = (time) => new Date(time).toISOString();
export const clock = (time) => iso(time).slice(11, 19);
export const dateAndTime = (time) => `${iso(time).slice(0, 10)} ${clock(time)}`;
// With its date, unless that is today's.
export const moment = (time) =>
  (iso(time).slice(0, 10) === iso(now()).slice(0, 10) ? clock(time) : dateAndTime(time));
export const utc = (time) => `${moment(time)} UTC`;

export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  const both = (large, unit, small, smallUnit) => `${large} ${unit}${small ? ` ${small} ${smallUnit}` : ''}`;
  if (minutes < 2) return `${seconds} s`;
  if (hours < 1) return `${minutes} min`;
  return hours < 48 ? both(hours, 'h', minutes % 60, 'min') : both(Math.floor(hours / 24), 'd', hours % 24, 'h');
}

export const between = (from, to) => duration(new Date(to) - new Date(from));
export const ago = (time) => `${between(time, now())} ago`;

export const count = (number) => number.toLocaleString('en-US');
export const roughly = (number) => number.toLocaleString('en-US', number >= 1e6 ? {notation: 'compact'} : {});
export const countOf = (number, noun, plural = `${noun}s`) => `${count(number)} ${number === 1 ? noun : plural}`;

// Two significant digits. Only 1 gives 100%.
export function percent(ratio) {
  if (ratio >= 0.995 && ratio < 1) return `${Math.floor(ratio * 1000) / 10}%`;
  return `${(ratio * 100).toLocaleString('en-US', {maximumSignificantDigits: 2})}%`;
}

// Every digit that the API gives, so that 0.9999 does not read as certainty.
export const confidence = (value) => (value < 0.00005 ? '<0.01%' : `${(value * 100).toFixed(2)}%`);

export const words = (name) => name.replaceAll('_', ' ').replace(/\b(pfc|fec|crc|ecn|ber|cnp)\b/g, (it) => it.toUpperCase());
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text) + (/[.?!]$/.test(text) ? '' : '.');
