/* Numbers, written as the text report writes them. */
/* exported formatDuration, formatCount, formatPercent */

/* Three significant digits: "812 ns", "30.4 ms", "1.20 s". */
function formatDuration(ns) {
    const units = ["ns", "us", "ms", "s"];
    let value = Math.abs(ns), unit = 0;
    for (; value >= 999.5 && unit < units.length - 1; unit++)
        value /= 1000;
    const decimals = unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    return `${ns < 0 ? "-" : ""}${value.toFixed(decimals)} ${units[unit]}`;
}

const formatCount = d3.format(",.0f");

function formatPercent(part, whole) {
    const percent = whole ? Math.round(100 * part / whole) : 0;
    return percent || !part ? `${percent}%` : "<1%";
}
