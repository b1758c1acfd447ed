// Elements are built from values and never from markup, so a name is always text.

function fill(element, attributes, children) {
  element.listeners = {};
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith('on')) element[name] = element.listeners[name] = value;
    else if (name === 'key') element.key = value;
    else if (name === 'class') element.setAttribute(name, [value].flat().filter(Boolean).join(' '));
    else if (value === true) element.setAttribute(name, '');
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  // A child that is left out keeps its place, so that the ones after it are not rebuilt.
  for (const child of children) {
    const nodes = [child].flat(Infinity);
    for (const node of nodes) element.append(node === false || node == null ? '' : node);
  }
  return element;
}

export function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function update(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data && !isSelected(node)) node.data = wanted.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== 'open' && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const {name, value} of wanted.attributes) {
    if (name !== 'open' && node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name in node.listeners) node[name] = null;
  Object.assign(node, node.listeners = wanted.listeners);
  updateChildren(node, [...wanted.childNodes]);
}

function updateChildren(parent, wanted) {
  const identity = (node) => `${node.nodeName} ${node.key ?? ''}`;
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.has(identity(node))) spare.set(identity(node), []);
    spare.get(identity(node)).push(node);
  }
  const nodes = wanted.map((it) => {
    const node = spare.get(identity(it))?.shift();
    if (node) update(node, it);
    return node ?? it;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, at) => {
    if (!node.contains(document.activeElement)) {
      if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
      return;
    }
    // Moving it would take the focus away, so the others move.
    while (parent.childNodes[at] !== node) parent.append(parent.childNodes[at]);
  });
}

// Makes `parent` hold `children` by changing as little as it can. The focus, the selection, what
// has been typed and what has been unfolded all stay. Siblings that come and go need a `key`.
export function show(parent, ...children) {
  updateChildren(parent, [...h('div', null, ...children).childNodes]);
}
