/*
 * The tree behind a flame graph. A node is {frame, parent, children, ns, inferred, count}, where
 * `ns` has a time for each side: the profile or the slow requests, and the typical requests.
 */
/* exported flameTree, matchedTime, SLOW, TYPICAL */

const SLOW = 0, TYPICAL = 1;

function newFlameNode(frame, parent) {
    return {frame, parent, children: new Map(), ns: [0, 0], inferred: 0, count: 0};
}

/*
 * Without `byThread` the threads' trees are added up. For requests, times are those of one request.
 * Children are a Map by frame.
 */
function flameTree(report, graph, byThread) {
    const root = newFlameNode({kind: "rest", name: "all"}, null), byRow = [];
    const divisors = [graph.slow_count || 1, graph.typical_count || 1];
    graph.nodes.forEach(([parentRow, frameIndex, slow, typical, inferred, count], row) => {
        const frame = report.frames[frameIndex], parent = byRow[parentRow];
        if (row && frame.kind === "thread" && !byThread) {
            byRow.push(parent);
            return;
        }
        if (row && !parent.children.has(frame))
            parent.children.set(frame, newFlameNode(frame, parent));
        const node = row ? parent.children.get(frame) : root;
        node.ns[SLOW] += slow / divisors[SLOW];
        node.ns[TYPICAL] += typical / divisors[TYPICAL];
        node.inferred += inferred / divisors[SLOW];
        node.count += count;
        byRow.push(node);
    });
    return root;
}

/* The time at or below `top` that has a matching frame on its stack; recursion counts once. */
function matchedTime(top, side, matches) {
    let sum = 0;
    for (const pending = [top]; pending.length;) {
        const node = pending.pop();
        if (node.parent && matches(node.frame))
            sum += node.ns[side];
        else
            node.children.forEach(child => pending.push(child));
    }
    return sum;
}
