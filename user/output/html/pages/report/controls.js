/* What several parts of the report's page use. */
/* global el, formatCount, stackFrames */
/* exported counted, wallTime, formatMoment, durationTick, tabs, onKeys, onResize, stackView */

function counted(count, noun, plural) {
    return `${formatCount(count)} ${count === 1 ? noun : plural || `${noun}s`}`;
}

/* "14:02:11.408" on the recorded machine, whatever the reader's zone; "" if it is not known. */
function wallTime(report, ns) {
    const setting = report.clock.filter(each => each.from_ns <= ns).pop();
    const parts = setting && /T(\d+):(\d+):([\d.]+)/.exec(setting.stamp);
    if (!parts)
        return "";
    const seconds = (Number(parts[1]) * 60 + Number(parts[2])) * 60 + Number(parts[3]);
    return new Date(1e3 * seconds + (ns - setting.from_ns) / 1e6).toISOString().slice(11, 23);
}

/* "14:02:11.408 (+1.204 s)". */
function formatMoment(report, ns) {
    const wall = wallTime(report, ns), since = `+${(Math.floor(ns / 1e6) / 1e3).toFixed(3)} s`;
    return wall ? `${wall} (${since})` : since;
}

/* A round duration, with no zeros after the point. */
function durationTick(ns) {
    const [unit, size] = [["s", 1e9], ["ms", 1e6], ["us", 1e3]].find(each => ns >= each[1]) ||
                         ["ns", 1];
    return ns ? `${Number((ns / size).toPrecision(6))} ${unit}` : "0";
}

/* `actions` is by the name of a key. */
function onKeys(node, actions) {
    node.addEventListener("keydown", event => {
        if (!actions[event.key] || event.altKey || event.ctrlKey || event.metaKey)
            return;
        event.preventDefault();
        actions[event.key]();
    });
}

/* Calls `redraw` whenever the node's width has changed from the present one. */
function onResize(node, redraw) {
    let width = node.clientWidth;
    new ResizeObserver(() => {
        if (node.clientWidth && node.clientWidth !== width)
            requestAnimationFrame(redraw);
        width = node.clientWidth;
    }).observe(node);
}

/* A row of buttons of which one is chosen. Gives {node, choose}. */
function tabs(label, items, titleOf, onChoice) {
    const buttons = items.map(item => el("button", {onclick: () => choose(item)}, titleOf(item)));
    function choose(item) {
        buttons.forEach((button, i) => button.setAttribute("aria-pressed", items[i] === item));
        onChoice(item);
    }
    return {node: el("div", {class: "tabs", role: "group", "aria-label": label}, buttons), choose};
}

const OPEN_FRAMES = 8;

/* Innermost first, with the kernel's frames and those far out folded; null without a stack. */
function stackView(report, place) {
    const list = stack => el("ol", {}, stack.map(frame => el("li", {},
        el("span", {class: "name"}, frame.name), " ",
        el("span", {class: "note"}, frame.source || frame.module))));
    const folded = (title, stack) => stack.length > 0 &&
        el("details", {}, el("summary", {class: "note"}, title), list(stack));
    const user = stackFrames(report, place.stack), kernel = stackFrames(report, place.kernelStack);
    if (place.isLeftOut && !user.length)
        return el("p", {class: "note"}, "Its stack is left out, to keep this page small.");
    if (!user.length && !kernel.length)
        return null;
    const open = user.length > OPEN_FRAMES + 2 ? OPEN_FRAMES : user.length;
    return el("div", {class: "stack"},
        user.length ? folded(`${counted(kernel.length, "frame")} in the kernel`, kernel)
                    : list(kernel),
        list(user.slice(0, open)),
        folded(counted(user.length - open, "more caller"), user.slice(open)),
        place.isPartial ? el("p", {class: "note"}, "Its outer frames are missing.") : null,
        place.isInferred ? el("p", {class: "note"}, "A guess: this is from a nearby moment.")
                         : null);
}
