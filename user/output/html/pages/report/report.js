/* The report's page: the verdict first, then the evidence. */
/* global causeLabel, counted, culpritView, el, flameSection, formatCount, formatDuration,
   formatPercent, latencySection, readReport, section, shareBar, table, visible */
/* exported render */

const OPEN_ROWS = 10, OPEN_CULPRITS = 3;

function lossLines(report) {
    return [
        report.losses.map(([what, effect]) =>
            el("p", {}, el("strong", {class: "worse"}, `Lost: ${what}.`), ` ${effect}`)),
        report.unseen.map(sentence => el("p", {}, el("strong", {}, "Not seen:"), ` ${sentence}.`)),
    ];
}

/* Each is [name, value]; one with no value is left out. */
function factList(facts) {
    return el("dl", {class: "facts"}, facts.filter(([, value]) => value).map(([name, value]) =>
        el("div", {}, el("dt", {}, name), el("dd", {}, value))));
}

function verdictSection(main, report) {
    const [headline, ...rest] = report.sentences, others = report.process_count - 1;
    document.title = visible([report.command, report.host && `on ${report.host}`, report.date,
                              "- hybridtrace"].filter(Boolean).join(" "));
    document.querySelector("nav").append(el("a", {href: "#verdict"}, "Verdict"));
    main.append(el("section", {id: "verdict", class: "verdict", "aria-label": "Verdict"},
        el("h1", {}, headline), rest.map(sentence => el("p", {}, sentence)),
        report.advice && el("p", {}, el("strong", {}, "Try:"), ` ${report.advice}.`),
        el("div", {class: "caveats"}, lossLines(report)),
        factList([
            report.service_count > 1 && !report.lists.some(list => list.kind === "command")
                ? ["Traced", `${counted(report.process_count, "process", "processes")} of ` +
                             counted(report.service_count, "service")]
                : ["Command", report.command && [
                    el("span", {class: "name"}, report.command), ` (${report.pid})`,
                    others > 0 && ` and ${counted(others, "more process", "more processes")}`]],
            ["Service", report.has_one_service && report.services[0].name],
            ["Host", report.host || "not recorded"],
            ["Time", report.date],
            ["Duration", formatDuration(report.duration_ns)],
        ])));
}

function culpritList(report, total) {
    const item = culprit => el("details", {},
        el("summary", {}, `${formatPercent(culprit.ns, total.stalled_ns)} `,
           el("strong", {}, culprit.thread), culprit.place.where),
        culpritView(report, culprit));
    const unlisted = total.culprit_count - total.culprits.length;
    return [
        total.culprits.slice(0, OPEN_CULPRITS).map(item),
        total.culprit_count > OPEN_CULPRITS && el("details", {},
            el("summary", {class: "note"},
               `${formatCount(total.culprit_count - OPEN_CULPRITS)} more`),
            total.culprits.slice(OPEN_CULPRITS).map(item),
            unlisted > 0 && el("p", {class: "note"}, `and ${formatCount(unlisted)} past --top`)),
    ];
}

function causeSection(main, report) {
    if (!report.causes.length)
        return;
    const whole = d3.sum(report.causes, total => total.stalled_ns);
    section(main, "causes", "Stalled time by cause",
            `Every wait of ${formatDuration(report.min_stall_ns)} or more in which a thread had ` +
            "work and could not do it.").append(el("div", {class: "card"}, table([
        {title: "Time", numeric: true, cell: total => formatDuration(total.stalled_ns)},
        {title: "Share", numeric: true, cell: total => [
            formatPercent(total.stalled_ns, whole), " ",
            shareBar(total.stalled_ns / whole, total.cause)]},
        {title: "Cause", cell: total => causeLabel(total.cause)},
        {title: "Stalls", numeric: true,
         cell: total => total.stalls ? formatCount(total.stalls) : "within others"},
        {title: "At worst", numeric: true, cell: total => formatDuration(total.longest_ns)},
        {title: "Culprits",
         cell: total => total.culprit_count ? culpritList(report, total) : total.text},
    ], report.causes)));
}

function timesTable(report, title, rows, count) {
    const time = (name, key) =>
        ({title: name, numeric: true, cell: row => row[key] ? formatDuration(row[key]) : "-"});
    const columns = [
        {title, cell: row => row.name},
        time("Running", "running"), time("Runnable", "runnable"), time("Blocked", "blocked"),
        rows.some(row => row.unknown) && time("Unknown", "unknown"),
        report.has_syscalls &&
            {title: "Syscalls", numeric: true, cell: row => formatCount(row.syscalls)},
    ].filter(Boolean);
    return el("div", {class: "card times"}, table(columns, rows.slice(0, OPEN_ROWS)),
        count > OPEN_ROWS && el("details", {},
            el("summary", {class: "note"}, `${formatCount(count - OPEN_ROWS)} more`),
            table(columns, rows.slice(OPEN_ROWS)),
            count > rows.length && el("p", {class: "note"},
                `The other ${formatCount(count - rows.length)} are in --json.`)));
}

function threadSection(main, report) {
    if (!report.threads.length)
        return;
    const parent = section(main, "threads", "Threads");
    if (report.services.length > 1)
        parent.append(timesTable(report, "Service, the most stalled first", report.services,
                                 report.service_count));
    parent.append(timesTable(report, "Thread, the busiest first", report.threads,
                             report.thread_count));
}

function recordingSection(main, report) {
    const lines = lossLines(report);
    section(main, "recording", "Lost or not seen").append(el("div", {class: "card"},
        !report.losses.length && el("p", {}, "No data was lost."), lines,
        report.gap_count > 0 &&
            el("p", {}, `The charts above mark ${counted(report.gap_count, "gap")}.`),
        !report.has_wakeups && report.switches > 0 && el("p", {},
            "Without wake-ups, a wait for a CPU that follows a sleep counts as blocked."),
        report.tracer && el("p", {}, report.tracer),
        factList([
            ["Linux", report.kernel],
            ["Threads", formatCount(report.thread_count)],
            ["Kernel events", report.kernel_events && formatCount(report.kernel_events)],
            ["Context switches", formatCount(report.switches)],
            ["Samples", report.samples && formatCount(report.samples)],
            ["Calls from Intel PT", report.has_pt && formatCount(report.calls)],
        ])));
}

function render(data, main) {
    const report = readReport(data);
    for (const part of [verdictSection, latencySection, flameSection, causeSection, threadSection,
                        recordingSection])
        part(main, report);
}
