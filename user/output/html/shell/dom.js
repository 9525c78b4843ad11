/* Builds elements. A string is always text here, whatever it holds. */
/* exported el, fill, visible, section, table, shareBar, causeLabel */

/* Controls, and the characters that break a line or reorder what follows them. */
const UNSAFE_CHARACTERS = /[\p{Cc}\u061c\u200b-\u200f\u2028-\u202e\u2060-\u206f]/gu;

/* Spells those out by their bytes, as the text report does. */
function visible(text) {
    return String(text).replace(UNSAFE_CHARACTERS, character =>
        encodeURIComponent(character).toLowerCase().replace(/%/g, "\\x"));
}

/* Replaces a node's children: nodes, strings and arrays of them. null and false are left out. */
function fill(node, ...children) {
    node.textContent = "";
    for (const child of children.flat(Infinity))
        if (child !== null && child !== undefined && child !== false)
            node.append(child instanceof Node ? child : visible(child));
    return node;
}

/* A function among the attributes is a listener, such as `onclick`; null is left out. */
function el(tag, attributes, ...children) {
    const node = document.createElement(tag);
    for (const [key, value] of Object.entries(attributes || {}))
        if (typeof value === "function")
            node.addEventListener(key.slice("on".length), value);
        else if (value !== null && value !== undefined)
            node.setAttribute(key, visible(value));
    return fill(node, children);
}

/* Appends a section to `main`, and a link to it to the top bar. */
function section(main, id, title, note) {
    document.querySelector("nav").append(el("a", {href: `#${id}`}, title));
    return main.appendChild(el("section", {id, "aria-label": title}, el("h2", {}, title),
                               note ? el("p", {class: "note"}, note) : null));
}

/* Each column is {title, cell: row => children, numeric}. */
function table(columns, rows) {
    const kind = column => column.numeric ? "numeric" : null;
    return el("table", {},
        el("thead", {}, el("tr", {}, columns.map(column =>
            el("th", {scope: "col", class: kind(column)}, column.title)))),
        el("tbody", {}, rows.map(row => el("tr", {}, columns.map(column =>
            el("td", {class: kind(column)}, column.cell(row)))))));
}

/* Only a picture of a number that stands beside it. */
function shareBar(fraction, cause) {
    const filled = el("span", {class: "painted", "data-cause": cause});
    filled.style.width = `${100 * Math.max(0, Math.min(1, fraction || 0))}%`;
    return el("span", {class: "share", "aria-hidden": true}, filled);
}

function causeLabel(cause) {
    return el("span", {class: "cause"},
              el("span", {class: "swatch painted", "data-cause": cause}), cause);
}
