/* The page of `hybridtrace diff`. Its data is what --json writes. */
/* global el, section, table, shareBar, causeLabel, formatDuration, formatCount */
/* exported render */

const OUTCOME_WORDS = {
    worse: "Worse", better: "Better", unchanged: "Unchanged", cannot_tell: "Cannot tell",
};

function amount(ns) {
    return ns ? formatDuration(ns) : "0";
}

function signed(value, text) {
    return `${value > 0 ? "+" : ""}${text}`;
}

const BEFORE = {title: "Before", numeric: true, cell: row => amount(row.before_ns)};
const AFTER = {title: "After", numeric: true, cell: row => amount(row.after_ns)};

/* A bar for each stretch of each recording, all on one scale. */
function stretchBars(figure) {
    const sides = {before: figure.before_stretches_ns, after: figure.after_stretches_ns};
    const highest = Math.max(...sides.before, ...sides.after, 1);
    return Object.entries(sides).map(([side, values]) => values.length > 0 && el(
        "span",
        {class: `stretches ${side}`, role: "img",
         "aria-label": `${side}: ${values.map(amount).join(", ")}`},
        el("span", {class: "note"}, side),
        values.map(ns => {
            const bar = el("span", {class: "bar", title: amount(ns)});
            bar.style.height = `${100 * ns / highest}%`;
            return bar;
        })));
}

function figuresTable(subject) {
    return table([
        {title: `For each ${subject.per}`, cell: figure => figure.label},
        BEFORE,
        AFTER,
        {title: "Change", numeric: true, cell: ({change_percent: percent}) =>
            percent === null ? "new" : signed(percent, `${formatCount(percent)}%`)},
        {title: "Noise", numeric: true, cell: ({noise_percent: percent}) =>
            percent === null ? "" : `${formatCount(percent)}%`},
        {title: "Outcome", cell: figure => el("strong", {class: figure.outcome}, figure.text)},
        {title: "In each stretch of time", cell: stretchBars},
    ], subject.figures);
}

function nameText(name) {
    return el("span", {class: "name"}, name);
}

/* A cause, and below it what is behind it. A culprit's time has another unit, and so no bar. */
function reasonRows(reason) {
    const detail = (times, cause, ...words) =>
        Object.assign({}, times, {cause, label: el("span", {class: "detail"}, words)});
    const limit = (when, text) => text && detail({}, null, `${when}: `, nameText(text));
    return [
        Object.assign({label: el("strong", {}, causeLabel(reason.cause))}, reason),
        limit("before", reason.limit_before),
        limit("after", reason.limit_after),
        ...reason.culprits.map(culprit => detail(
            culprit, null, "due to ", nameText(culprit.thread),
            culprit.function && [" in ", nameText(culprit.function)], " (stalls each second)")),
        reason.caller && detail(reason.caller, reason.cause, "under ",
                                nameText(reason.caller.function), " (with what it calls)"),
        ...reason.functions.map(row => detail(row, reason.cause, "in ", nameText(row.function))),
    ].filter(Boolean);
}

function reasonsTable(subject) {
    const change = row => row.after_ns - row.before_ns;
    const largest = Math.max(...subject.reasons.map(reason => Math.abs(change(reason))));
    const timed = column => Object.assign({}, column, {
        cell: row => "after_ns" in row && column.cell(row)});
    const what = subject.explains_excess ? "Slow requests' excess" : "Time";
    return table([
        {title: `${what} for each ${subject.per}`, cell: row => row.label},
        timed(BEFORE),
        timed(AFTER),
        timed({title: "Change", numeric: true,
               cell: row => signed(change(row), amount(change(row)))}),
        {title: "Size of the change", numeric: true,
         cell: row => row.cause && shareBar(Math.abs(change(row)) / largest, row.cause)},
    ], subject.reasons.flatMap(reasonRows));
}

function subjectCard(subject) {
    const {before, after} = subject;
    return el("div", {class: "card subject"},
        el("h3", {}, el("span", {class: subject.outcome}, OUTCOME_WORDS[subject.outcome]), ": ",
           after ? `requests to ${after.name}` : "all targets"),
        after && el("p", {class: "note"},
                    `${formatCount(before.count)} requests before`,
                    before.name !== after.name && `, to ${before.name},`,
                    ` and ${formatCount(after.count)} after.`),
        figuresTable(subject),
        subject.reasons.length > 0 && reasonsTable(subject));
}

function recordingsTable(data) {
    return table([
        {title: "Recording", cell: side => side},
        {title: "File", cell: side => nameText(data[side].input)},
        {title: "Host", cell: side => data[side].host},
        {title: "Kernel", cell: side => data[side].kernel},
        {title: "Start", cell: side => (data[side].start_time || "").replace(/\.\d+/, "")},
        {title: "Length", numeric: true, cell: side => amount(data[side].duration_ns)},
        {title: "Endpoints that only it has",
         cell: side => data[`only_${side}`].map(endpoint => endpoint.name).join(", ")},
    ], ["before", "after"]);
}

function render(data, main) {
    document.title = `${OUTCOME_WORDS[data.outcome]}: hybridtrace diff`;
    main.append(el("div", {class: "verdict"},
                   data.verdict.map(sentence => el("p", {}, sentence)),
                   data.caveats.map(caveat => el("p", {class: "note"}, caveat))));
    section(main, "changes", "Changes",
            "Noise is the rise that the spread between stretches of time could hide.")
        .append(el("div", {}, data.subjects.map(subjectCard)));
    section(main, "recordings", "Recordings")
        .append(el("div", {class: "card"}, recordingsTable(data)));
}
