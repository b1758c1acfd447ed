// Draws a reply of /v1/map: the tiers from the hosts up, the failing paths, and the suspects.

import {h, svg} from './dom.js';
import {capital, confidence, count, countOf} from './format.js';
import {linkTo, local, setLocal} from './state.js';

const WIDTH = 1080;
const GUTTER = 62;
const ROW = 104;
const MARGIN = 30;
// The most that a cable between switches of one tier arches above them.
const ARCH = 48;
const NODE_HEIGHT = 34;
const WIDEST_NODE = 132;
const WIDEST_SLOT = 230;
const TIERS = [['host', 'hosts'], ['leaf', 'leaves'], ['spine', 'spines'], ['core', 'cores']];

export const nounsOf = (tier) => TIERS[tier] ?? ['switch', 'switches'];
export const sizeOf = (node) => countOf(node.devices, ...(node.standing === 'stand_in' ? ['stand-in'] : nounsOf(node.tier)));
export const typeOf = (node) => (node.tier === 0 ? 'host' : 'switch');
export const pathKey = (path) => `${path.src} ${path.dst} ${path.source_port}`;

const pen = document.createElement('canvas').getContext('2d');

function widthOf(text) {
  pen.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;
  return pen.measureText(text).width;
}

// Names differ most at their ends.
function tail(text, width) {
  let letters = [...text].slice(-40);
  if (widthOf(text) <= width) return text;
  while (letters.length > 1 && widthOf(`…${letters.join('')}`) > width) letters = letters.slice(1);
  return `…${letters.join('')}`;
}

function nameLines(fullName, width) {
  if (widthOf(fullName) <= width) return [fullName];
  const name = fullName.replace(/(\.[a-z][\w-]*){2,}$/i, '');
  if (widthOf(name) <= width) return [name];
  const breaks = [...name.matchAll(/[-_. ]/g)].map((it) => it.index + 1);
  const at = breaks.findLast((it) => widthOf(name.slice(0, it)) <= width);
  return at ? [name.slice(0, at), tail(name.slice(at), width)] : [tail(name, width)];
}

function spreadOf(node, isOnlyGroup) {
  if (node.planes > 1) return `${count(node.planes)} planes`;
  if (node.pods > 0) return countOf(node.pods, 'pod');
  return node.planes === 1 && !isOnlyGroup ? '1 plane' : '';
}

const stepsOf = (path) => path.steps.slice(1).map((step, at) => [path.steps[at].node, step.node, step.link]);

// Gives each node its x, y and width.
function place(map) {
  const top = Math.max(...map.nodes.map((it) => it.tier));
  const headroom = map.edges.some(({a}) => map.nodes[a].tier === top) ? ARCH : 0;
  const nodes = map.nodes.map((it, index) => ({...it, index, y: MARGIN + headroom + (top - it.tier) * ROW}));
  const used = [...map.paths.flatMap(stepsOf), ...map.marks.filter((it) => it.to != null).map((it) => [it.from, it.to])];
  for (let tier = top; tier >= 0; --tier) {
    const row = nodes.filter((it) => it.tier === tier);
    if (tier === 0 && row.some((it) => it.devices > 1)) {
      // Hosts go below the leaves that their failing paths and suspects lead to.
      for (const node of row) {
        const above = used.filter((it) => it.includes(node.index)).map(([a, b]) => nodes[a === node.index ? b : a].x);
        node.pull = node.devices > 1 ? 2 * WIDTH : above.reduce((sum, x) => sum + x / above.length, 0);
      }
      row.sort((a, b) => a.pull - b.pull);
    }
    const weightOf = (node) => (node.devices > 1 ? 1.25 : 1);
    const weight = row.reduce((sum, it) => sum + weightOf(it), 0);
    const slot = Math.min(WIDEST_SLOT, (WIDTH - GUTTER) / weight);
    let left = (WIDTH + GUTTER - slot * weight) / 2;
    for (const node of row) {
      const room = slot * weightOf(node);
      Object.assign(node, {x: left + room / 2, width: Math.min(WIDEST_NODE, room - (node.devices > 1 ? 12 : 6)),
                           isOnlyGroup: row.filter((it) => it.devices > 1).length === 1});
      left += room;
    }
  }
  return nodes;
}

// The way from one node to another: its SVG path, and the point `at` any share of it.
function curve(from, to) {
  const side = Math.sign(to.y - from.y);
  const start = {x: from.x, y: from.y + (side || -1) * NODE_HEIGHT / 2};
  const end = {x: to.x, y: to.y - (side || 1) * NODE_HEIGHT / 2};
  const arch = side ? 0 : Math.min(ARCH, 10 + Math.abs(end.x - start.x) / 16);
  const at = (share) => ({x: start.x + (end.x - start.x) * share,
                          y: start.y + (end.y - start.y) * share - 4 * arch * share * (1 - share)});
  const middle = at(0.5);
  return {start, end, middle, at, d: `M${start.x} ${start.y}Q${middle.x} ${middle.y - arch} ${end.x} ${end.y}`};
}

function arrow(way, share, tone) {
  const [here, ahead] = [way.at(share), way.at(share + 0.01)];
  const angle = Math.atan2(ahead.y - here.y, ahead.x - here.x) * 180 / Math.PI;
  return svg('path', {class: ['arrow', tone], d: 'M-7 -7L8 0L-7 7z',
                      transform: `translate(${here.x} ${here.y}) rotate(${angle})`});
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const it of items) groups.set(keyOf(it), [...groups.get(keyOf(it)) ?? [], it]);
  return [...groups.values()];
}

const pairKey = (a, b) => `${Math.min(a, b)} ${Math.max(a, b)}`;

function drawCables(map, nodes) {
  return map.edges.map(({a, b, cables}) => svg('path', {
    class: 'cable', d: curve(nodes[a], nodes[b]).d, 'stroke-width': Math.min(4, 0.8 + Math.log2(cables) / 4),
  }, svg('title', null, countOf(cables, 'cable'))));
}

function drawPaths(map, nodes) {
  const steps = map.paths.flatMap(stepsOf).filter(([a, b]) => a !== b);
  return grouped(steps, ([a, b, link]) => `${pairKey(a, b)} ${!link}`).map((same) => {
    const [a, b, link] = same[0];
    return svg('path', {class: ['failing', !link && 'unsure', (nodes[a].devices > 1 || nodes[b].devices > 1) && 'gathered'],
                        d: curve(nodes[a], nodes[b]).d,
                        'stroke-width': Math.min(3.5, 1.3 + same.length / 4)});
  });
}

function drawPicked(path, nodes) {
  return stepsOf(path).filter(([a, b]) => a !== b).map(([a, b, link]) => {
    const way = curve(nodes[a], nodes[b]);
    return [svg('path', {class: ['picked', !link && 'unsure'], d: way.d}), arrow(way, 0.3, 'picked')];
  });
}

function describeMarks(marks) {
  const lines = marks.slice(0, 8).map((it) => (it.incident ? `${it.name}: suspect, ${confidence(it.confidence)}` : it.name));
  return [...lines, ...(marks.length > 8 ? [`and ${marks.length - 8} more`] : [])].join('\n');
}

function drawPin({x, y}, marks) {
  const [first] = marks;
  const label = describeMarks(marks);
  const r = marks.length > 9 ? 13 : 10;
  const shape = first.severity === 'page' ? svg('circle', {r: r + 1}) :
      svg('rect', {x: -r, y: -r, width: 2 * r, height: 2 * r, rx: first.severity === 'info' ? r : 2, transform: 'rotate(45)'});
  return svg('a', {class: ['pin', first.severity], href: linkTo('incident', first.incident), 'aria-label': label},
      svg('title', null, label),
      svg('g', {transform: `translate(${x} ${y})`}, shape,
          marks.length > 1 ? svg('text', {y: 4}, marks.length > 99 ? '99+' : String(marks.length)) :
                             svg('path', {d: 'M-4 -4L4 4M4 -4L-4 4'})));
}

function drawPortLabel(way, mark, cables) {
  const text = `${tail(mark.from_port, 110)} ${mark.one_way ? '→' : '↔'} ${tail(mark.to_port, 110)}` +
      (cables > 1 ? `, one of ${cables} cables` : '');
  const width = widthOf(text) + 16;
  // Above the line, on the side where that falls away; or else below it, on the other.
  const falls = Math.sign((way.end.x - way.start.x) * (way.end.y - way.start.y)) || 1;
  const reach = way.middle.x + falls * (width + 20);
  const side = reach > 0 && reach < WIDTH ? 1 : -1;
  const x = way.middle.x + side * falls * (width / 2 + 18);
  return svg('g', {class: 'port-label', transform: `translate(${x} ${way.middle.y - side * 14})`},
             svg('rect', {x: -width / 2, y: -10, width, height: 20, rx: 10}), svg('text', {y: 4}, text));
}

function drawLinkMarks(map, nodes, isLabelled) {
  const onLinks = map.marks.filter((it) => it.to != null && it.to !== it.from);
  return grouped(onLinks, (it) => pairKey(it.from, it.to)).map((marks, at) => {
    const suspects = marks.filter((it) => it.incident);
    const first = suspects[0] ?? marks[0];
    const way = curve(nodes[first.from], nodes[first.to]);
    const edge = map.edges.find((it) => pairKey(it.a, it.b) === pairKey(first.from, first.to));
    const isCable = [first.from, first.to].every((it) => nodes[it].standing !== 'stand_in');
    const tone = first.incident ? first.severity : 'subject';
    return svg('g', {key: `${first.from} ${first.to}`, class: 'mark', 'data-name': first.name},
        svg('path', {class: 'halo', d: way.d}),
        svg('path', {class: ['suspect', tone, first.alternative && 'alternative'], d: way.d}),
        marks.every((it) => it.one_way && it.from === first.from) && arrow(way, 0.82, tone),
        suspects.length > 0 && drawPin(way.middle, suspects),
        isLabelled && at === 0 && isCable && drawPortLabel(way, marks[0], edge?.cables));
  }).reverse();
}

function drawNode(node, map, involved) {
  const isGroup = node.devices > 1;
  const marks = map.marks.filter((it) => it.incident && it.from === node.index && (it.to ?? it.from) === it.from);
  const room = node.width - 6;
  const title = isGroup ? `${sizeOf(node)}, from ${node.names[0]} to ${node.last_name}` : node.names[0];
  const lines = isGroup ? [sizeOf(node)] : nameLines(title, room);
  let detail = isGroup ? spreadOf(node, node.isOnlyGroup) : {stand_in: 'stand-in', traced: 'from traces'}[node.standing];
  if (node.unattended > 0) detail = isGroup ? `${count(node.unattended)} unheard` : 'unheard';
  const texts = [...lines.map((it) => [it]), ...(detail && lines.length < 2 ? [[detail, 'detail']] : [])];
  const box = (shift) => svg('rect', {x: shift - node.width / 2, y: -shift - NODE_HEIGHT / 2, width: node.width,
                                      height: NODE_HEIGHT, rx: node.tier === 0 ? 14 : 4});
  const toggle = (event) => {
    if (event.type === 'keydown' && event.key !== 'Enter' && event.key !== ' ') return;
    event.preventDefault();
    setLocal({group: local.group === node.last_name ? null : node.last_name});
  };
  const action = isGroup ?
      {role: 'button', tabindex: 0, 'aria-expanded': String(local.group === node.last_name), onclick: toggle, onkeydown: toggle} :
      {href: linkTo(typeOf(node), title)};
  return svg('g', {key: node.last_name, transform: `translate(${node.x} ${node.y})`},
      svg(isGroup ? 'g' : 'a', {
        ...action, 'aria-label': detail ? `${title}, ${detail}` : title,
        class: ['node', isGroup && 'group', involved.has(node.index) && 'involved', node.subject && 'subject',
                !isGroup && marks.length > 0 && `blamed ${marks[0].severity}`,
                !isGroup && (node.unattended > 0 || node.standing === 'stand_in') && 'vague'],
      }, svg('title', null, title), isGroup && box(3), box(0),
         texts.map(([text, kind], at) => svg('text', {class: kind, y: texts.length > 1 ? at * 13 - 2 : 4}, text))),
      marks.length > 0 && drawPin({x: node.width / 2 - 10, y: -NODE_HEIGHT / 2}, marks));
}

function drawTierName(row) {
  const [{tier, y}] = row;
  const name = tier < TIERS.length ? capital(nounsOf(tier)[1]) : `Tier ${tier}`;
  return svg('text', {class: 'tier', y: y + 4}, row.every((it) => it.standing === 'stand_in') ? 'Stand-ins' : name);
}

function legend(map) {
  const entry = (text, ...shapes) => h('li', null, svg('svg', {viewBox: '0 0 30 12', 'aria-hidden': 'true'}, shapes), text);
  const line = (...classes) => svg('path', {class: classes, d: 'M1 6H29', 'stroke-width': 2});
  const suspect = map.marks.find((it) => it.incident);
  return h('ul', {class: 'legend'},
      suspect && entry('✕ suspect', line('suspect', suspect.severity)),
      map.paths.length > 0 && entry('failing path', line('failing')),
      map.paths.flatMap(stepsOf).some(([, , link]) => !link) && entry('way not known', line('failing', 'unsure')),
      entry('cabling', line('cable')),
      map.nodes.some((it) => it.standing === 'stand_in') && h('li', null, 'A stand-in is whatever switches join those NICs, and its lines are no cables'),
      map.nodes.some((it) => it.devices > 1) && h('li', null, 'A stack is a group: choose it to list its members'));
}

export function drawFabric(map, isLabelled) {
  const nodes = place(map);
  const picked = map.paths.find((it) => pathKey(it) === local.path);
  const involved = new Set([...map.marks.flatMap((it) => [it.from, it.to]),
                            ...map.paths.flatMap((path) => path.steps.map((it) => it.node))]);
  const isBusy = map.edges.length > (map.paths.length > 0 ? 24 : 40);
  return h('figure', {class: 'fabric', key: 'fabric'},
      h('div', {class: 'scroller'}, svg('svg', {
        class: ['drawing', picked && 'picking', isBusy && 'busy'], role: 'group', 'aria-label': 'The fabric',
        viewBox: `0 0 ${WIDTH} ${nodes[0].y + MARGIN}`,
      },
          svg('g', null, grouped(nodes, (it) => it.tier).map(drawTierName)),
          svg('g', null, drawCables(map, nodes)),
          svg('g', null, drawPaths(map, nodes)),
          svg('g', null, picked && drawPicked(picked, nodes)),
          svg('g', null, nodes.map((it) => drawNode(it, map, involved))),
          svg('g', null, drawLinkMarks(map, nodes, isLabelled)))),
      h('figcaption', null, legend(map)));
}
