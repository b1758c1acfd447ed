// The loss across the suspects, by the five seconds.

import {h, svg} from './dom.js';
import {clock, count, percent} from './format.js';

const WIDTH = 520;
const LEFT = 44;
const TOP = 18;
const BASE = 96;
// Loss is reported at once, and what was delivered only every 10 s.
const UNSETTLED_SLOTS = 3;

function roundUp(ratio) {
  const decade = 10 ** Math.floor(Math.log10(ratio));
  return Math.min(1, decade * [1, 2, 5, 10].find((it) => it * decade >= ratio));
}

// `events` are [time, word], and are marked if they fall in the chart.
export function lossChart(map, events = []) {
  if (!map?.series.some((it) => it.sent > 0)) return null;
  const slots = map.series;
  const ratioOf = (slot) => (slot.sent > 0 ? slot.lost / slot.sent : 0);
  const settled = slots.slice(0, -UNSETTLED_SLOTS);
  const worst = Math.max(...(settled.some((it) => it.lost > 0) ? settled : slots).map(ratioOf));
  const ceiling = worst > 0 ? roundUp(worst) : 0.01;
  const step = (WIDTH - LEFT) / slots.length;
  const xOf = (time) => LEFT + (new Date(time) - new Date(slots[0].from)) / 1000 / map.slot_seconds * step;

  const bars = slots.map((slot, at) => {
    const x = xOf(slot.from);
    const height = slot.lost > 0 ? Math.max(3, Math.min(1, ratioOf(slot) / ceiling) * (BASE - TOP)) : 2;
    const told = slot.sent > 0 ? `${count(slot.lost)} of ${count(slot.sent)} lost` : 'no results';
    return svg('g', {key: slot.from, class: at >= settled.length && 'early'}, svg('title', null, `${clock(slot.from)} UTC: ${told}`),
        svg('rect', {class: slot.sent > 0 ? 'slot' : 'blank', x: x + 1, y: TOP, width: step - 2, height: BASE - TOP}),
        slot.sent > 0 && svg('rect', {class: slot.lost > 0 ? 'lost' : 'clean', x: x + 1, y: BASE - height, width: step - 2, height}));
  });
  const ticks = slots.filter((it) => Date.parse(it.from) % 30000 === 0 && xOf(it.from) < WIDTH - 26)
      .map((it) => svg('text', {class: 'tick', x: xOf(it.from), y: BASE + 15}, clock(it.from)));
  const flags = events.filter(([time]) => time && xOf(time) >= LEFT && xOf(time) <= WIDTH).map(([time, word]) => {
    const x = xOf(time);
    return [svg('path', {class: 'flag', d: `M${x} 4V${BASE}`}),
            svg('text', {class: x > LEFT + 50 ? 'end' : null, x: x + (x > LEFT + 50 ? -4 : 4), y: 12}, word)];
  });
  return h('figure', {class: 'chart', key: 'chart'},
      svg('svg', {viewBox: `0 0 ${WIDTH} ${BASE + 20}`, role: 'img',
                  'aria-label': `Loss over the last two minutes, at worst ${percent(worst)}`},
          svg('g', null, bars), svg('g', null, ticks), svg('g', null, flags),
          svg('text', {class: 'end', x: LEFT - 5, y: TOP + 8}, percent(ceiling)),
          svg('text', {class: 'end', x: LEFT - 5, y: BASE}, '0')),
      h('figcaption', {class: 'muted'}, `Probes lost on the flows across it, by ${map.slot_seconds} s`,
        map.sampled && ', from a sample', '. Pale bars are still being counted, and an outline means no results.'));
}
