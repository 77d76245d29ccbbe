// Builds and updates DOM elements. Strings become text nodes, and are never parsed as HTML.

export type Child = Node | string;
/** The cells of a row, or the title of the rows that follow. */
export type TableRow = Child[] | string;

/** Creates an element. The name is the hyperscript convention. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function getElement(selector: string): HTMLElement {
  const element = document.querySelector<HTMLElement>(selector);
  if (!element) throw new Error(`no element matches the selector '${selector}'`);
  return element;
}

// Patching does not update event handlers, so a button whose content differs is replaced whole.
const isPatchable = (node: Node): node is Element =>
  node instanceof Element && !(node instanceof HTMLButtonElement);

/**
 * Makes `children` the content of `parent`. Only the nodes that differ are replaced, so that a
 * refresh preserves the focus and the text selection.
 */
export function patchChildren(parent: Element, children: Child[]): void {
  for (const [index, child] of children.entries()) {
    const newNode = typeof child === "string" ? new Text(child) : child;
    const oldNode = parent.childNodes[index];
    if (oldNode?.isEqualNode(newNode)) continue;
    if (!oldNode) {
      parent.append(newNode);
    } else if (isPatchable(oldNode) && oldNode.cloneNode().isEqualNode(newNode.cloneNode())) {
      patchChildren(oldNode, [...newNode.childNodes]);
    } else {
      oldNode.replaceWith(newNode);
    }
  }
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

export const createLink = (href: string, text: string): HTMLElement => h("a", { href }, text);

export const createHint = (text: string): HTMLElement => h("p", { className: "hint" }, text);

export const createPlaceholder = (text: string): HTMLElement =>
  h("p", { className: "empty" }, text);

/** A narrow screen shows each cell's `data-label` instead of the header row. */
function createTableRow(headers: string[], row: TableRow): HTMLElement {
  if (typeof row === "string") {
    return h("tr", { className: "section" }, h("td", { colSpan: headers.length }, row));
  }
  const cells = row.map((content, i) => {
    const cell = h("td", {}, content);
    cell.dataset.label = headers[i];
    return cell;
  });
  return h("tr", {}, ...cells);
}

/** Returns a placeholder with `emptyText` instead, if that is given and there are no rows. */
export function createTable(headers: string[], rows: TableRow[], emptyText?: string): HTMLElement {
  if (emptyText && rows.length === 0) return createPlaceholder(emptyText);
  const headerRow = h("tr", {}, ...headers.map((header) => h("th", { scope: "col" }, header)));
  const bodyRows = rows.map((row) => createTableRow(headers, row));
  return h(
    "div",
    { className: "scroll" },
    h("table", {}, h("thead", {}, headerRow), h("tbody", {}, ...bodyRows)),
  );
}

export function createDescriptionList(entries: Record<string, string>): HTMLElement {
  const items = Object.entries(entries).map(([term, value]) =>
    h("div", {}, h("dt", {}, term), h("dd", {}, value)),
  );
  return h("dl", {}, ...items);
}
