/* A tab for each list of the report: its chart, its findings, and the chosen one. */
/* global causeLabel, counted, el, fill, formatCount, formatDuration, formatMoment, formatPercent,
   latencyChart, pathView, section, shareBar, table, tabs */
/* exported latencySection */

const LIST_WORDS = {
    trigger: {title: "Trigger", noun: "trigger"},
    request: {title: "Requests", noun: "request"},
    stall: {title: "Stalls", noun: "stall"},
    run: {title: "Longest runs on a CPU", noun: "run"},
    wait: {title: "Unusual waits", noun: "wait"},
    call: {title: "Calls", noun: "call"},
    command: {title: "Critical path", noun: "command"},
};

function listFigures(list, noun) {
    const figure = (name, value) => el("span", {}, `${name} `, el("strong", {}, value));
    return list.count > 0 && el("p", {class: "figures"},
        el("span", {}, el("strong", {}, formatCount(list.count)),
           ` ${noun}${list.count === 1 ? "" : "s"}`),
        figure("p50", formatDuration(list.p50_ns)), figure("p99", formatDuration(list.p99_ns)),
        figure("max", formatDuration(list.max_ns)),
        list.kind === "request" && figure("slow", formatCount(list.slow_count)));
}

function excessTable(list) {
    const what = list.typical_ns ? "excess over the median" : "time";
    const parts = list.excess.filter(part => part.ns >= list.excess_ns / 100);
    return parts.length > 0 && el("div", {class: "card excess"},
        el("h3", {}, `The ${what} of ${counted(list.slow_count, "slow request")}, `,
           `${formatDuration(list.excess_ns)} in all`),
        table([
            {title: "Time", numeric: true, cell: part => formatDuration(part.ns)},
            {title: "Share", numeric: true, cell: part => [
                formatPercent(part.ns, list.excess_ns), " ",
                shareBar(part.ns / list.excess_ns, part.cause)]},
            {title: "Cause", cell: part => causeLabel(part.cause)},
            {title: "What happened", cell: part => part.text},
        ], parts));
}

function pointHeading(report, point) {
    return el("h3", {}, point.ns > 0 && el("span", {class: "length"}, formatDuration(point.ns)),
              ` ${point.thread}`, point.peer && `, from ${point.peer},`,
              ` at ${formatMoment(report, point.start)}`,
              point.began_earlier && ", or from earlier");
}

/* A line with no label goes on with the one before it. */
function evidenceLines(lines) {
    return el("dl", {class: "lines"}, lines.map(([label, text]) =>
        [el("dt", {}, label.trim()), el("dd", {}, text)]));
}

function findingView(report, finding, noun) {
    return [
        pointHeading(report, finding),
        finding.remark && el("p", {}, finding.remark),
        evidenceLines(finding.lines),
        finding.detail ? pathView(report, finding, noun)
                       : el("p", {class: "note"}, "Its path is left out, to keep this page small."),
    ];
}

function plainPointView(report, list, point, noun) {
    const margin = Math.max(point.ns / 4, 1e3);
    const from = Math.floor(Math.max(0, point.start - margin) / 1e3);
    const to = Math.ceil((point.start + point.ns + margin) / 1e3);
    return [
        pointHeading(report, point),
        point.count > 1 && el("p", {},
            `The longest of ${counted(point.count, noun)} that began within `,
            `${formatDuration(list.bucket_ns)}; a typical one of them took `,
            `${formatDuration(point.typical)}.`),
        el("p", {class: "note"}, "The report explains only the slowest, as many as --top allows. ",
           "With the capture, this draws it in a timeline:"),
        el("code", {}, `hybridtrace convert CAPTURE --from ${from}us --to ${to}us`),
    ];
}

function showList(panel, report, list) {
    const {noun} = LIST_WORDS[list.kind];
    const top = el("div", {class: "card"}, listFigures(list, noun));
    const view = el("div", {id: "finding", "aria-live": "polite"});
    const buttons = list.findings.map(finding => el("button", {onclick: () => choose(finding)},
        el("span", {}, el("strong", {}, finding.ns > 0 && formatDuration(finding.ns)), " ",
           finding.cause && causeLabel(finding.cause)),
        el("span", {class: "note"}, finding.thread,
           finding.alike > 0 && `, ${formatCount(finding.alike)} like it`)));
    const choices = buttons.length > 1 &&
        el("div", {class: "choices", role: "group", "aria-label": "The longest"}, buttons);
    fill(panel, top, el("div", {class: "card findings"}, choices, view), excessTable(list));
    const hasChart = list.count > 0 || (list.findings.length > 1 && list.kind !== "trigger");
    const chart = hasChart ? latencyChart(top, report, list, noun, choose) : null;
    top.hidden = !hasChart;

    function choose(point) {
        buttons.forEach((button, i) =>
            button.setAttribute("aria-pressed", list.findings[i] === point));
        if (chart)
            chart.mark(point);
        fill(view, point.lines ? findingView(report, point, noun)
                               : plainPointView(report, list, point, noun));
    }

    if (list.findings.length)
        choose(list.findings.find(finding => finding.is_verdict) || list.findings[0]);
    else
        fill(view, el("p", {class: "note"}, `No ${noun} here was slow enough to be explained.`));
}

/* Opens on the finding that the verdict is about. */
function latencySection(main, report) {
    const parent = section(main, "latency", "Latency"), panel = el("div");
    if (!report.lists.length) {
        parent.append(el("p", {class: "card"}, "No request was seen, and no stall of ",
                         `${formatDuration(report.min_stall_ns)} or more.`));
        return;
    }
    const title = list =>
        [LIST_WORDS[list.kind].title, list.name && [" ", el("span", {class: "name"}, list.name)]];
    const choice = tabs("Lists", report.lists, title, list => showList(panel, report, list));
    if (report.endpoints_left_out)
        choice.node.append(el("span", {class: "note"},
                              `${counted(report.endpoints_left_out, "more endpoint")} past --top`));
    parent.append(choice.node, panel);
    choice.choose(report.lists.find(list => list.findings.some(finding => finding.is_verdict)) ||
                  report.lists[0]);
}
