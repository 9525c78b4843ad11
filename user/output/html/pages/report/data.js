/* Turns the rows and indexes that the C files beside page.c write into objects. */
/* exported readReport, stackFrames */

/* As enum html_frame_kind. */
const FRAME_KINDS = ["user", "kernel", "managed", "thread", "cause", "rest"];

/* Innermost first. */
function stackFrames(report, stack) {
    const found = [];
    for (; stack; stack = report.stacks[stack][1])
        found.push(report.frames[report.stacks[stack][0]]);
    return found;
}

function readReport(data) {
    const text = index => data.texts[index];
    const place = ([where, syscall, stack, kernelStack, isPartial, isInferred, isLeftOut]) =>
        ({where: text(where), syscall: text(syscall), stack, kernelStack, isPartial, isInferred,
          isLeftOut});
    const culprit = ([thread, ns, priority, where]) =>
        ({thread: text(thread), ns, priority: text(priority), place: place(where)});
    const part = ([ns, cause, root, words, thread]) =>
        ({ns, cause: text(cause), root: text(root), text: text(words), thread: text(thread)});
    const link = ([thread, ns, cause, where]) =>
        ({thread: text(thread), ns, cause: text(cause), place: place(where)});
    const step = ([start, ns, thread, cause, root, peer, isEstimate, where, ...culprits]) =>
        ({start, ns, thread: text(thread), cause: text(cause), root: text(root), peer: text(peer),
          isEstimate, place: place(where), culprits: culprits.map(culprit)});
    const times = ([name, running, runnable, blocked, unknown, syscalls]) =>
        ({name: text(name), running, runnable, blocked, unknown, syscalls});
    const bucket = ([start, ns, thread, count, typical]) =>
        ({start, ns, thread: text(thread), count, typical});
    const withTexts = (object, ...keys) =>
        Object.assign({}, object, ...keys.map(key => ({[key]: text(object[key] || 0)})));
    const finding = found => Object.assign(withTexts(found, "thread", "cause", "peer", "remark"), {
        start: found.start_ns, ns: found.duration_ns, lines: found.lines.map(row => row.map(text)),
    });

    const lists = data.lists.map(list => Object.assign(withTexts(list, "name"), {
        buckets: (list.buckets || []).map(bucket),
        excess: (list.excess || []).map(part),
        findings: list.findings.map(finding),
    }));
    for (const detail of data.details)
        lists[detail.list].findings[detail.rank].detail = detail.path
            ? {path: detail.path.map(step)}
            : {parts: detail.parts.map(part), chain: detail.chain.map(link),
               culprits: detail.culprits.map(culprit), place: place(detail.places[0])};

    return Object.assign(withTexts(data, "advice", "tracer", "host", "kernel", "date", "command"), {
        sentences: data.sentences.map(text),
        unseen: data.unseen.map(text),
        losses: data.losses.map(row => row.map(text)),
        lists: lists.filter(list => list.count || list.findings.length),
        causes: data.causes.map(total => Object.assign(withTexts(total, "cause", "text"),
                                                       {culprits: total.culprits.map(culprit)})),
        threads: data.threads.map(times),
        services: data.services.map(times),
        flames: data.flames.map(graph => withTexts(graph, "endpoint")),
        frames: data.frames.map(row => row && ({kind: FRAME_KINDS[row[0]], name: text(row[1]),
                                                module: text(row[2]), source: text(row[3])})),
    });
}
