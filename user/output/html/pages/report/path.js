/* One finding as bars across threads, and beneath them the stack and culprits of the chosen bar. */
/* global causeLabel, durationTick, el, fill, formatDuration, formatPercent, onKeys, stackView */
/* exported pathView, culpritView */

/*
 * A bar is {lane, start, ns, cause, label}, with what its description needs. Lanes come in three
 * groups: the finding as a whole, the threads that it went through, and those in its way.
 */
const WHOLE = 0, THROUGH = 1, IN_THE_WAY = 2;

function culpritBar(culprit, start, ns) {
    return {group: IN_THE_WAY, lane: culprit.thread, start, ns, label: culprit.place.where.trim(),
            culprit};
}

/* The top lane says what the whole waited for, and a thread's lane what that thread did. */
function pathBars(path, noun) {
    const whole = [], bars = [];
    for (const step of path) {
        const last = whole[whole.length - 1], peer = step.peer && ` for ${step.peer}`;
        const bar = Object.assign({}, step, {
            group: THROUGH, lane: step.thread, cause: step.root, outer: step.cause,
            label: step.root + (peer || step.place.where)});
        bars.push(bar, ...step.culprits.map(each => culpritBar(each, step.start, step.ns)));
        if (last && last.cause === step.cause) {
            last.ns += step.ns;
            last.target = step.ns > last.target.ns ? bar : last.target;
        } else {
            whole.push({group: WHOLE, lane: `The ${noun}`, start: step.start, ns: step.ns,
                        cause: step.cause, label: step.cause, target: bar});
        }
    }
    return whole.concat(bars);
}

/* Parts are sums, so they lie end to end, the largest first. Culprits are of all parts. */
function partBars(finding) {
    const {parts, chain, culprits, place} = finding.detail, bars = [];
    let start = 0;
    for (const part of parts) {
        const bar = {group: THROUGH, lane: finding.thread, thread: finding.thread, start,
                     ns: part.ns, cause: part.cause, label: part.cause, text: part.text,
                     place: start ? null : place, culprits: start ? [] : culprits.slice(0, 3)};
        bars.push(bar);
        if (part.thread && part.thread !== finding.thread && (start || !chain.length))
            bars.push(Object.assign({}, bar, {lane: part.thread, thread: part.thread, place: null,
                                              cause: part.root, label: part.root}));
        start += part.ns;
    }
    for (const link of chain)
        bars.push(Object.assign({group: THROUGH, lane: link.thread, start: 0, culprits: [],
                                 label: link.cause + link.place.where}, link,
                                {ns: link.ns || parts[0].ns}));
    return bars.concat(culprits.map(culprit => culpritBar(culprit, 0, culprit.ns)));
}

function culpritView(report, culprit, lead = "In the way") {
    return el("div", {},
        el("p", {}, `${lead}: `, el("strong", {}, culprit.thread),
           culprit.priority && `, ${culprit.priority}`, `, for ${formatDuration(culprit.ns)}`,
           culprit.place.where),
        stackView(report, culprit.place));
}

function describeBar(report, bar, {noun, wholeNs, isInOrder}) {
    if (bar.culprit)
        return culpritView(report, bar.culprit);
    return [
        el("div", {},
            el("p", {}, el("strong", {}, bar.thread), " ", causeLabel(bar.cause),
               ` for ${formatDuration(bar.ns)} (${formatPercent(bar.ns, wholeNs)})`,
               isInOrder && `, from +${formatDuration(bar.start)}`,
               bar.place && bar.place.syscall && `, in ${bar.place.syscall}`,
               bar.peer && `, waiting for ${bar.peer}`,
               bar.outer && bar.outer !== bar.cause &&
                   [`, which the ${noun} spent as `, causeLabel(bar.outer)],
               bar.text && `: ${bar.text}`),
            bar.isEstimate ? el("p", {class: "note"}, "Many short steps, told by the longest.")
                           : null,
            bar.place && (stackView(report, bar.place) ||
                          el("p", {class: "note"}, "No stack was taken here."))),
        bar.culprits.map(culprit =>
            culpritView(report, culprit, isInOrder ? "In the way" : `In the way of the ${noun}`)),
    ];
}

/* One with under 1% in all gets no lane. The description of a step still names it. */
function withoutSlightCulprits(bars, wholeNs) {
    const sums = new Map();
    for (const {culprit} of bars.filter(bar => bar.culprit))
        sums.set(culprit.thread, (sums.get(culprit.thread) || 0) + culprit.ns);
    return bars.filter(bar => !bar.culprit || sums.get(bar.culprit.thread) >= wholeNs / 100);
}

function lanesOf(bars) {
    const lanes = new Map();
    for (const bar of bars) {
        const key = `${bar.group} ${bar.lane}`;
        if (!lanes.has(key))
            lanes.set(key, {name: bar.lane, group: bar.group, bars: []});
        lanes.get(key).bars.push(bar);
    }
    return [...lanes.values()].sort((a, b) => a.group - b.group);
}

function pathAxis(wholeNs) {
    const ticks = d3.scale.linear().domain([0, wholeNs]).ticks(6).filter(ns => ns < 0.95 * wholeNs);
    return el("div", {class: "lane ruler", "aria-hidden": true}, el("span"),
        el("div", {class: "track"}, ticks.map(ns => {
            const tick = el("span", {}, durationTick(ns));
            tick.style.left = `${100 * ns / wholeNs}%`;
            return tick;
        })));
}

function pathView(report, finding, noun) {
    const isInOrder = Boolean(finding.detail.path);
    const all = isInOrder ? pathBars(finding.detail.path, noun) : partBars(finding);
    if (!all.length)
        return stackView(report, finding.detail.place);
    const wholeNs = Math.max(1, d3.max(all, bar => bar.start + bar.ns));
    const bars = withoutSlightCulprits(all, wholeNs);
    const stops = bars.filter(bar => bar.group !== WHOLE);
    const description = el("div", {class: "step", "aria-live": "polite"});
    let chosen = null;

    function choose(bar) {
        if (chosen)
            chosen.node.setAttribute("aria-pressed", false);
        chosen = bar;
        bar.node.setAttribute("aria-pressed", true);
        fill(description, describeBar(report, bar, {noun, wholeNs, isInOrder}));
    }

    function move(by) {
        const bar = stops[stops.indexOf(chosen) + by];
        if (bar) {
            choose(bar);
            bar.node.scrollIntoView({block: "nearest"});
        }
    }

    for (const bar of bars) {
        const ns = bar.culprit ? bar.culprit.ns : bar.ns;
        const words = `${formatDuration(ns)} ${bar.label}`;
        bar.node = el("button", {
            class: bar.culprit ? "bar culprit" : "bar painted", "data-cause": bar.cause,
            tabindex: -1, title: words, "aria-label": `${bar.lane}: ${words}`,
            onclick: () => choose(bar.target || bar),
        }, bar.ns > wholeNs / 14 && el("span", {}, words));
        bar.node.style.setProperty("--share", `${100 * ns / bar.ns}%`);
        bar.node.style.left = `${100 * bar.start / wholeNs}%`;
        bar.node.style.width = `${100 * bar.ns / wholeNs}%`;
    }
    const lanes = el("div", {class: "lanes", tabindex: 0, role: "group",
                             "aria-label": "Bars across threads. The arrow keys choose one."},
        pathAxis(wholeNs),
        lanesOf(bars).map(lane => el("div", {class: "lane"},
            el("span", {class: "label", title: lane.name},
               lane.group === IN_THE_WAY && el("span", {class: "note"}, "in the way: "),
               lane.group === WHOLE ? el("strong", {}, lane.name) : lane.name),
            el("div", {class: "track"}, lane.bars.map(bar => bar.node)))));
    onKeys(lanes, {ArrowLeft: () => move(-1), ArrowRight: () => move(1)});
    choose(stops.filter(bar => !bar.culprit).reduce((a, b) => b.ns > a.ns ? b : a, stops[0]));
    requestAnimationFrame(() => {
        lanes.scrollTop = chosen.node.parentNode.offsetTop - lanes.clientHeight / 2;
    });

    const causes = [...new Set(bars.map(bar => bar.cause).filter(Boolean))];
    return el("div", {class: "path"}, lanes,
        el("div", {class: "caption"},
            el("p", {class: "legend note"}, causes.map(causeLabel),
               !isInOrder && el("span", {}, "Bars are sums, by size and not by time.")),
            stops.length > 1 && el("p", {class: "stepper"},
                el("button", {onclick: () => move(-1)}, "\u2190 Previous"), " ",
                el("button", {onclick: () => move(1)}, "Next \u2192"))),
        description);
}
