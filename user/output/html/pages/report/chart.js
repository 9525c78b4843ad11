/* Latency over time, and its distribution beside it, on one logarithmic scale of durations. */
/* global counted, durationTick, el, fill, formatCount, formatDuration, formatMoment, onKeys,
   onResize, wallTime */
/* exported latencyChart */

const CHART = {height: 232, left: 58, top: 20, bottom: 36, gap: 28, distribution: 220};
/* A click this near to an explained point means that one, though a plain one is nearer. */
const SNAP_PIXELS = 9;

/* In time order: the findings, and the longest of each bucket that is none of them. */
function chartPoints(list) {
    const isExplained = bucket =>
        list.findings.some(finding => finding.start === bucket.start && finding.ns === bucket.ns);
    return list.buckets.filter(bucket => !isExplained(bucket)).concat(list.findings)
        .sort((a, b) => a.start - b.start);
}

function durationScale(list, points) {
    const edge = bin => 2 ** (bin / list.bins_per_octave);
    const all = points.map(point => point.ns).concat(
        list.buckets.map(bucket => bucket.typical), (list.bins || []).map(([bin]) => edge(bin)));
    return d3.scale.log().clamp(true)
        .domain([Math.max(1, d3.min(all)) / 1.5, Math.max(1, d3.max(all)) * 1.5])
        .range([CHART.height - CHART.bottom, CHART.top]);
}

function drawDurationAxis(svg, y, right) {
    const [least, most] = y.domain(), decades = Math.log10(most / least);
    const digits = decades > 2.6 ? [1] : decades > 0.9 ? [1, 2, 5] : [1, 1.5, 2, 3, 5, 7];
    const ticks = d3.range(0, 15).flatMap(power => digits.map(digit => digit * 10 ** power))
        .filter(ns => ns >= least && ns <= most);
    svg.append("g").attr({class: "axis", transform: `translate(${CHART.left},0)`})
        .call(d3.svg.axis().scale(y).orient("left").tickValues(ticks).tickFormat(durationTick)
                  .tickSize(CHART.left - right, 0).tickPadding(6));
}

function drawTimeAxis(svg, report, x) {
    const count = Math.max(2, (x.range()[1] - x.range()[0]) / 130);
    const ticks = report.duration_ns < 60e9 ? x.ticks(count) : d3.time.scale.utc()
        .domain([0, report.duration_ns / 1e6]).ticks(count).map(date => 1e6 * date);
    const fits = ns => x(ns) < x.range()[1] - 10;
    const axis = svg.append("g")
        .attr({class: "axis", transform: `translate(0,${CHART.height - CHART.bottom})`})
        .call(d3.svg.axis().scale(x).tickValues(ticks.filter(fits))
                  .tickFormat(ns => `+${ns / 1e9} s`).tickSize(4, 0));
    axis.selectAll(".tick").append("text").attr({y: 31, "text-anchor": "middle"})
        .text(ns => wallTime(report, ns).slice(0, ticks[1] >= 1e9 ? "hh:mm:ss".length : Infinity));
}

function drawGaps(svg, report, x) {
    svg.append("g").selectAll("rect").data(report.gaps).enter().append("rect").attr({
        class: "gap", y: CHART.top, height: CHART.height - CHART.bottom - CHART.top,
        x: gap => x(gap[0]), width: gap => Math.max(2, x(gap[0] + gap[1]) - x(gap[0])),
    });
}

/* Bins are joined until each is tall enough for its count. */
function drawDistribution(svg, list, y, left, right) {
    const edge = bin => y(2 ** (bin / list.bins_per_octave)), [least, most] = y.domain();
    const binPixels = (y(least) - y(most)) / Math.log2(most / least) / list.bins_per_octave;
    const joined = Math.ceil(12 / binPixels), sums = new Map();
    for (const [bin, count] of list.bins)
        sums.set(bin - bin % joined, (sums.get(bin - bin % joined) || 0) + count);
    const length = d3.scale.log().domain([0.5, Math.max(2, ...sums.values())])
        .range([0, right - left - 7 * formatCount(list.count).length - 6]);
    const bars = svg.append("g").selectAll("g").data([...sums]).enter().append("g")
        .attr("class", "bin");
    bars.append("rect").attr({
        x: left, width: ([, count]) => length(count), y: ([bin]) => edge(bin + joined),
        height: ([bin]) => Math.max(1, edge(bin) - edge(bin + joined) - 1),
    });
    bars.append("text").text(([, count]) => formatCount(count)).attr({
        x: ([, count]) => left + length(count) + 4,
        y: ([bin]) => (edge(bin) + edge(bin + joined)) / 2 + 3,
    });
    svg.append("text").attr({x: left, y: 11}).text("Distribution");
    svg.append("text").attr({x: left, y: CHART.height - CHART.bottom + 16})
        .text("how many, on a log scale");
}

/* With few in each bucket, the line would only join the points. */
function hasTypical(list) {
    return list.buckets.length > 1 && list.count >= 4 * list.buckets.length;
}

/* The line breaks where some buckets in a row are empty. */
function drawTypical(svg, list, x, y) {
    const course = list.buckets.flatMap((bucket, i) =>
        i && bucket.start - list.buckets[i - 1].start > 4 * list.bucket_ns ? [null, bucket]
                                                                           : [bucket]);
    svg.append("path").attr("class", "typical").attr("d", d3.svg.line().defined(Boolean)
        .x(bucket => x(bucket.start)).y(bucket => y(bucket.typical))(course));
}

function chartLegend(report, list, noun) {
    const key = (mark, kind, words) =>
        el("span", {}, el("b", {class: kind, "aria-hidden": true}, mark), ` ${words}`);
    return el("p", {class: "legend note"},
        list.findings.length > 0 && key("\u25c6", "worse", "explained below"),
        list.buckets.length > 0 &&
            key("\u25cf", "plain", `the longest ${noun} of each ${formatDuration(list.bucket_ns)}`),
        hasTypical(list) && key("\u2501", "", "typical (geometric mean)"),
        report.gaps.length > 0 && key("\u250b", "", "data lost"));
}

/* Draws into `parent`, which is in the document. Gives {mark}, which shows a point as chosen. */
function latencyChart(parent, report, list, noun, onChoice) {
    const points = chartPoints(list), hint = "Click a point, or use the arrow keys.";
    const frame = el("div", {class: "chart", tabindex: 0, role: "application",
                             "aria-label": `Each ${noun}'s duration over time. ${hint}`});
    const readout = el("p", {class: "note readout"}, hint);
    parent.append(frame, el("div", {class: "caption"}, chartLegend(report, list, noun), readout));
    let chosen = null, ring, x, y;
    const position = point => `translate(${x(point.start)},${y(point.ns)})`;

    function mark(point) {
        chosen = point;
        ring.attr("transform", position(point)).attr("visibility", "visible");
    }

    function nearest([left, top]) {
        const distance = point => Math.hypot(x(point.start) - left, y(point.ns) - top);
        const best = among => among.reduce((a, b) => distance(b) < distance(a) ? b : a, among[0]);
        const finding = best(list.findings);
        return finding && distance(finding) < SNAP_PIXELS ? finding : best(points);
    }

    function draw() {
        const width = frame.clientWidth, hasBins = Boolean(list.count);
        const aside = Math.min(CHART.distribution, width / 4);
        const right = width - CHART.gap - (hasBins ? aside : 0);
        const svg = d3.select(fill(frame)).append("svg").attr({width, height: CHART.height});
        x = d3.scale.linear().clamp(true).domain([0, report.duration_ns || 1])
            .range([CHART.left + 8, right]);
        y = durationScale(list, points);
        drawDurationAxis(svg, y, width);
        drawTimeAxis(svg, report, x);
        drawGaps(svg, report, x);
        svg.append("text").attr({x: CHART.left, y: 11}).text("Duration over time");
        if (hasBins)
            drawDistribution(svg, list, y, right + CHART.gap, width);
        svg.append("g").selectAll("circle").data(points.filter(point => !point.lines)).enter()
            .append("circle").attr({class: "point", r: points.length > 100 ? 2.3 : 3})
            .attr("transform", position);
        if (hasTypical(list))
            drawTypical(svg, list, x, y);
        svg.append("g").selectAll("path").data(list.findings).enter().append("path")
            .attr({class: "explained", d: "M0,-6L6,0 0,6 -6,0Z", transform: position});
        ring = svg.append("circle").attr({class: "ring", r: 10, visibility: "hidden"});
        if (chosen)
            mark(chosen);
        if (!points.length)
            return;
        const pointed = () => nearest(d3.mouse(svg.node()));
        svg.append("rect")
            .attr({class: "catcher", x: CHART.left, width: right - CHART.left + 10,
                   height: CHART.height - CHART.bottom + 6})
            .on("click", () => onChoice(pointed()))
            .on("mouseleave", () => fill(readout, hint))
            .on("mousemove", () => {
                const point = pointed();
                fill(readout, `${formatDuration(point.ns)} at ${formatMoment(report, point.start)}`,
                     point.count > 1 && `, the longest of ${counted(point.count, noun)}`);
            });
    }

    const go = index => points[index] && onChoice(points[index]);
    onKeys(frame, {
        ArrowLeft: () => go(chosen ? points.indexOf(chosen) - 1 : 0),
        ArrowRight: () => go(points.indexOf(chosen) + 1),
        Home: () => go(0),
        End: () => go(points.length - 1),
    });
    onResize(frame, draw); /* first, since drawing can bring up the scroll bar */
    draw();
    return {mark};
}
