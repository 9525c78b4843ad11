/* Flame graphs, with callers above their callees. Only the frames wide enough to see are drawn. */
/* global counted, el, fill, flameTree, formatDuration, formatPercent, matchedTime, onKeys,
   onResize, section, tabs, SLOW, TYPICAL */
/* exported flameSection */

const ROW_PIXELS = 19, LEAST_FRAME_PIXELS = 2, LEAST_LABEL_PIXELS = 28;
/* Bounds the time to draw deep and bushy graphs. Zooming in shows what it leaves out. */
const FRAME_LIMIT = 2500;

const GRAPH_WORDS = {
    requests: {title: "Slow against typical", unit: "",
               note: "Where the time of one request went, on its path through every thread."},
    cpu: {title: "On a CPU", unit: "sample", note: "Where the threads ran."},
    waiting: {title: "Waiting", unit: "wait",
              note: "Where the threads slept or queued for a CPU while they had work, by cause."},
    idle: {title: "Idle", unit: "wait", note: "Where the threads waited for work."},
};

/* By side. */
const WHOLES = ["a slow request", "a typical request"];

function widestFirst(node, side) {
    return [...node.children.values()].filter(child => child.ns[side] > 0)
        .sort((a, b) => b.ns[side] - a.ns[side]);
}

/* Boxes of {node, depth, left, width}, in fractions: `top`, its callers, and its widest callees. */
function layOutFlame(top, side, pixels) {
    const callers = [];
    for (let node = top; node; node = node.parent)
        callers.unshift(node);
    const boxes = callers.map((node, depth) => ({node, depth, left: 0, width: 1}));
    for (let i = boxes.length - 1; i < boxes.length; i++) {
        let {left} = boxes[i];
        for (const node of widestFirst(boxes[i].node, side)) {
            const width = node.ns[side] / top.ns[side];
            if (width * pixels >= LEAST_FRAME_PIXELS)
                boxes.push({node, depth: boxes[i].depth + 1, left, width});
            left += width;
        }
    }
    return boxes.length <= FRAME_LIMIT ? boxes : boxes
        .sort((a, b) => b.width - a.width || a.depth - b.depth).slice(0, FRAME_LIMIT);
}

function describeFrame(view, node) {
    const {frame, ns} = node, {unit} = GRAPH_WORDS[view.graph.kind];
    const own = ns[SLOW] - d3.sum([...node.children.values()], child => child.ns[SLOW]);
    const origin = [frame.module, frame.source].filter(Boolean).join(", ");
    return el("span", {},
        el("strong", {class: "name"}, frame.name), origin && ` (${origin})`, ": ",
        unit ? [formatDuration(ns[SLOW]), `, ${formatPercent(ns[SLOW], view.root.ns[SLOW])} of all`,
                node.children.size > 0 && own > 0 && `, ${formatDuration(own)} in itself`,
                node.count > 0 && `, ${counted(node.count, unit)}`]
             : view.panes.map(({side}) => `${formatDuration(ns[side])} of ${WHOLES[side]}`)
                   .join(", "),
        node.inferred > 0 && `; ${formatPercent(node.inferred, ns[SLOW])} of it is a guess, from ` +
                             "stacks of a nearby moment");
}

function drawFrame(view, box, side, pixels) {
    const {frame, ns} = box.node, excess = ns[SLOW] - ns[TYPICAL];
    const isCompared = side === SLOW && view.panes.length > 1;
    const node = el("div", {
        class: frame.kind === "cause" ? "frame painted" : "frame", "data-kind": frame.kind,
        "data-cause": frame.kind === "cause" ? frame.name : null,
    }, box.width * pixels >= LEAST_LABEL_PIXELS && [
        el("span", {}, frame.name),
        box.width * pixels >= 200 && el("small", {}, formatDuration(ns[side]),
            isCompared && ` (${excess < 0 ? "" : "+"}${formatDuration(excess)})`),
    ]);
    node.style.left = `${100 * box.left}%`;
    node.style.width = `${100 * box.width}%`;
    node.style.top = `${ROW_PIXELS * box.depth}px`;
    return node;
}

/* One side of the view's tree. All panes share the view's zoom, search and readout. */
function flamePane(view, side, title) {
    const canvas = el("div", {class: "frames"});
    const node = el("div", {class: "flame", tabindex: 0, role: "application", "aria-label":
        "Flame graph. The arrow keys move, Enter zooms in, and Escape zooms out."}, canvas);
    let boxes = [], current = null;

    function point(box) {
        if (!box)
            return;
        if (current)
            current.element.classList.remove("current");
        current = box;
        box.element.classList.add("current");
        fill(view.readout, describeFrame(view, box.node));
    }

    function draw() {
        const pixels = node.clientWidth;
        boxes = view.top.ns[side] ? layOutFlame(view.top, side, pixels) : [];
        for (const box of boxes)
            box.element = drawFrame(view, box, side, pixels);
        fill(canvas, boxes.length ? boxes.map(box => box.element)
                                  : el("p", {class: "note"}, "No time here."));
        canvas.style.height = `${ROW_PIXELS * (1 + (d3.max(boxes, box => box.depth) || 0))}px`;
        current = boxes.find(box => box.node === view.top);
        if (current)
            current.element.classList.add("current");
    }

    function highlight(matches) {
        node.classList.toggle("searched", Boolean(matches));
        for (const box of boxes)
            box.element.classList.toggle("match", Boolean(matches && box.node.parent &&
                                                          matches(box.node.frame)));
    }

    const go = find => () => {
        point(current && find());
        if (current)
            current.element.scrollIntoView({block: "nearest"});
    };
    const sideways = by => go(() => {
        const row = boxes.filter(box => box.depth === current.depth)
            .sort((a, b) => a.left - b.left);
        return row[row.indexOf(current) + by];
    });
    onKeys(node, {
        ArrowUp: go(() => boxes.find(box => box.node === current.node.parent)),
        ArrowDown: go(() => boxes.find(box => box.node.parent === current.node)),
        ArrowLeft: sideways(-1),
        ArrowRight: sideways(1),
        Enter: () => current && view.zoom(current.node),
        Escape: () => view.zoom(view.root),
    });
    const boxAt = event => boxes.find(box => box.element.contains(event.target));
    canvas.addEventListener("mousemove", event => point(boxAt(event)));
    canvas.addEventListener("click", event => boxAt(event) && view.zoom(boxAt(event).node));
    return {side, draw, highlight, parts: [title && el("h3", {}, title), node]};
}

function flamePanes(view) {
    const {graph, root} = view;
    if (graph.kind !== "requests")
        return [flamePane(view, SLOW, "")];
    return [SLOW, TYPICAL].filter(side => root.ns[side] > 0).map(side =>
        flamePane(view, side, `The mean of ${WHOLES[side]}: ${formatDuration(root.ns[side])}`));
}

function flameLegend() {
    const key = (kind, words) => el("span", {},
        el("span", {class: "frame sample", "data-kind": kind}, words));
    return el("p", {class: "legend note"}, key("thread", "thread"), key("user", "native code"),
              key("managed", "Python, Java or Node"), key("kernel", "kernel"),
              "Click a frame to zoom. Keys: arrows, Enter, Escape.");
}

/* The report lists the graphs in the order in which they took their room; this is the reader's. */
function graphsInOrder(report) {
    const of = kind => report.flames.filter(graph => graph.kind === kind);
    const requests = of("requests").reverse();
    return [...requests.filter(graph => graph.slow_count), ...of("cpu"), ...of("waiting"),
            ...of("idle"), ...requests.filter(graph => !graph.slow_count)];
}

function flameSection(main, report) {
    const parent = section(main, "flames", "Flame graphs");
    const graphs = graphsInOrder(report);
    if (!graphs.length) {
        parent.append(el("p", {class: "card"}, "The recording has no time to draw them from."));
        return;
    }
    const search = el("input", {type: "search", placeholder: "Search functions",
                                "aria-label": "Search functions", oninput: highlight});
    const byThread = el("input", {type: "checkbox", checked: "", onchange: () => show(view.graph)});
    const reset = el("button", {id: "reset-zoom", onclick: () => zoom(view.root)}, "Reset zoom");
    const matched = el("span", {id: "matched", role: "status"});
    const note = el("p", {class: "note"}), body = el("div");
    const view = {readout: el("p", {class: "frame-readout", role: "status"}), zoom};

    function highlight() {
        const wanted = search.value.trim().toLowerCase();
        const matches = wanted ? frame => frame.name.toLowerCase().includes(wanted) : null;
        view.panes.forEach(pane => pane.highlight(matches));
        fill(matched, matches && view.panes.map(({side}) => {
            const ns = matchedTime(view.root, side, matches);
            const whole = view.graph.kind !== "requests" ? "all" : WHOLES[side];
            return `${formatDuration(ns)}, ${formatPercent(ns, view.root.ns[side])} of ${whole}`;
        }).join("; "));
    }

    function zoom(node) {
        view.top = node;
        reset.disabled = node === view.root;
        view.panes.forEach(pane => pane.draw());
        fill(view.readout, describeFrame(view, node));
        highlight();
    }

    function show(graph) {
        view.graph = graph;
        view.root = flameTree(report, graph, byThread.checked);
        view.panes = flamePanes(view);
        fill(note, GRAPH_WORDS[graph.kind].note);
        fill(body, view.panes.map(pane => pane.parts));
        zoom(view.root);
    }

    const choice = tabs("Flame graphs", graphs, graph => [
        graph.slow_count === 0 ? "Typical requests" : GRAPH_WORDS[graph.kind].title,
        graph.endpoint && [" ", el("span", {class: "name"}, graph.endpoint)]], show);
    parent.append(choice.node, el("div", {class: "card"},
        el("div", {class: "toolbar"}, search, reset, el("label", {}, byThread, " By thread"),
           matched),
        note, view.readout, body, flameLegend()));
    choice.choose(graphs[0]);
    onResize(body, () => zoom(view.top));
}
