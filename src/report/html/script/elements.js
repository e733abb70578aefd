// Making elements. Text from the results only ever becomes a text node.

/** @type {<K extends keyof HTMLElementTagNameMap>(tag: K, className: string, ...children: (Node | string)[]) => HTMLElementTagNameMap[K]} */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @type {(tag: string, attributes: Record<string, string | number>, text?: string) => Element} */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/** @type {(label: string, action: () => void) => HTMLButtonElement} */
function button(label, action) {
  const element = make("button", "", label);
  element.addEventListener("click", action);
  return element;
}

/** @type {(parent: ParentNode, selector: string) => HTMLElement[]} */
const all = (parent, selector) => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(selector)]);

/** @type {(parent: ParentNode, selector: string) => void} */
function remove(parent, selector) {
  for (const element of all(parent, selector)) element.remove();
}

/** @type {(x: Scale, withGrid: boolean) => Element[]} */
function xAxis(x, withGrid) {
  return ticks(x).flatMap(([at, label]) => [
    ...(withGrid ? [shape("line", { class: "grid", x1: `${at}%`, x2: `${at}%`, y2: "100%" })] : []),
    shape("text", { class: "x", x: `${at}%`, y: "100%", dy: 15 }, label),
  ]);
}

/**
 * The part of a stretch that is in view, as its place and width in percent.
 * @type {(x: Scale, from: number, to: number) => Pair}
 */
function stretch(x, from, to) {
  const [left, right] = [from, to].map((value) => clamp(place(x, value), 0, 100));
  return [left, right - left];
}

/** @type {(className: string, at: Pair) => Element} */
const rectangle = (className, [left, width]) =>
  shape("rect", { class: className, x: `${left}%`, width: `${width}%`, height: "100%" });
