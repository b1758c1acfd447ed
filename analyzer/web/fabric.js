// The card with the drawing, and the flows that failed.

import {ask} from './api.js';
import {h} from './dom.js';
import {drawFabric, pathKey, sizeOf, typeOf} from './drawing.js';
import {clock, count, percent, utc} from './format.js';
import {bullets, button, card, joined, nameLink, remark, table, waiting} from './parts.js';
import {local, setLocal} from './state.js';

const FEW_PATHS = 6;
const MOST_PATHS = 200;
const HOLD_MS = 60000;

export const askMap = (focus) => ask('v1/map', {...focus, limit: local.paths ?? FEW_PATHS});

function members(map) {
  const node = map.nodes.find((it) => it.devices > 1 && it.last_name === local.group);
  if (!node) return null;
  const more = node.devices - node.names.length;
  return h('p', {class: 'members', key: 'members'}, h('strong', null, `${sizeOf(node)}: `),
           joined(node.names.map((it) => nameLink(typeOf(node), it))),
           more > 0 && `, and ${count(more)} more up to ${node.last_name}. Search finds any of them.`);
}

function isOnLink({name}, {link}) {
  const ends = link.split('->');
  return [link, ends.join('<->'), ends.toReversed().join('<->'), ...ends].includes(name);
}

const isOnDevice = ({name}, {device}) => name === device;

// Around a device or a port, incidents elsewhere in the fabric would only distract.
function withoutOthers(map, wanted) {
  const cable = map.marks.find((it) => !it.incident);
  const steps = map.paths.flatMap((it) => it.steps);
  const isNear = (mark) => [mark.from, mark.to].some((it) => map.nodes[it]?.subject) ||
      (cable && [mark.from, mark.to ?? mark.from].every((it) => it === cable.from || it === cable.to));
  return {...map, marks: map.marks.filter((mark) => wanted.includes(mark.incident) || isNear(mark) ||
                                                    steps.some((it) => isOnLink(mark, it) || isOnDevice(mark, it)))};
}

function pathRow(path, map) {
  const isBlamed = (isOn, step) => map.marks.some((it) => it.incident && isOn(it, step));
  const cross = (text) => h('span', {class: 'hop blamed'}, text);
  const way = path.steps.slice(1).map((step, at, steps) => [
    h('span', {class: 'hop', title: step.link || 'The way is not known'},
      isBlamed(isOnLink, step) ? cross(' ✕ ') : (step.link ? ' → ' : ' ⋯ ')),
    at + 1 < steps.length && [nameLink('switch', step.device), isBlamed(isOnDevice, step) && cross('✕')]]);
  const pick = () => setLocal({path: pathKey(path)});
  const drop = () => setLocal({path: null});
  return {
    key: pathKey(path), class: ['path', local.path === pathKey(path) && 'picked'],
    onmouseenter: pick, onmouseleave: drop, tabindex: 0, onfocus: pick, onblur: drop,
    cells: [[nameLink('port', path.src), way, nameLink('port', path.dst)], String(path.source_port ?? '–'),
            `${count(path.lost)} of ${count(path.sent)}`,
            path.added_latency_us ? `+${count(path.added_latency_us)} µs` : percent(path.lost / path.sent)],
  };
}

function failingPaths(map, what) {
  if (!map.from) return null;
  const cross = `${map.flows_uncertain ? 'may cross' : 'cross'} ${what}`;
  const period = `from ${clock(map.from)} to ${utc(map.to)}`;
  if (map.flows === 0) return remark(`No flow of probes crosses ${what} now, so no path can be shown. It may be down, or routed around.`);
  if (map.paths.length === 0) {
    return remark(map.series.some((it) => it.sent > 0) ?
        `None of the ${count(map.flows)} flows that ${cross} is known to have lost a probe ${period}.` :
        `The flows that ${cross} have no probe with a known fate ${period}.`);
  }
  const isSlow = map.paths.some((it) => it.added_latency_us);
  const canGrow = map.paths.length < Math.min(map.flows_failing, MOST_PATHS);
  return h('div', {key: 'paths'},
      h('h3', null, 'Failing paths ', h('span', {class: 'aside'},
        `${count(map.flows_failing)} of the ${count(map.flows)} flows that ${cross} lost probes${isSlow ? ' or were slow' : ''} ${period}`)),
      table([map.paths.length < map.flows_failing ? `The worst ${map.paths.length}` : 'Path', '>Source port', '>Lost', isSlow ? '>Effect' : '>Loss'],
            map.paths.map((it) => pathRow(it, map))),
      canGrow && button('Show more paths', () => setLocal({paths: Math.min(MOST_PATHS, map.paths.length * 4)}), {class: 'more'}));
}

let drawn = {};

// Nothing moves under the pointer or the focus, for a while, unless a suspect has come or gone.
function steady({data, heardAt, heardFrom}) {
  const suspects = data?.marks.map((it) => it.name).join();
  const isBeingRead = document.querySelector('[aria-label=Fabric]:is(:hover, :focus-within)');
  const isHeld = isBeingRead && drawn.heardFrom === heardFrom && drawn.suspects === suspects && heardAt - drawn.heardAt < HOLD_MS;
  if (!isHeld) drawn = {data, heardAt, heardFrom, suspects};
  return drawn.data;
}

// `what` completes "the flows that cross". With `only`, other incidents than those are marked only
// if they are near.
export function fabricCard(reply, what, {isLabelled = false, only} = {}) {
  if (!steady(reply)) return card('Fabric', null, waiting(reply));
  const map = only ? withoutOthers(drawn.data, only) : drawn.data;
  if (map.nodes.length === 0) return card('Fabric', null, remark('The topology has no device yet.'));
  return card('Fabric', null, drawFabric(map, isLabelled), members(map), failingPaths(map, what), bullets(map.notes, 'muted'));
}
