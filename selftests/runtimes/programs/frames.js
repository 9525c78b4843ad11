// Usage: node frames.js SCENE. Says that it is ready, and plays the scene when stdin has a byte.
"use strict";
const fs = require("fs");

function hashKeys(count) {
    let hash = 0;
    for (let i = 0; i < count; i++) hash = (Math.imul(hash, 31) + i) | 0;
    return hash;
}

function sumRoots(count) {
    let sum = 0;
    for (let i = 0; i < count; i++) sum += Math.sqrt(i);
    return sum;
}

function encodeRows(count) {
    return JSON.stringify(Array.from({length: count}, (_, id) => ({id}))).length;
}

class Shop {
    priceOrder() {
        return hashKeys(900) + sumRoots(600);
    }
}

function serveOrders(lengthMs) {
    let total = 0;
    for (const end = Date.now() + lengthMs; Date.now() < end;) {
        for (let i = 0; i < 20; i++) total += new Shop().priceOrder();
        total += encodeRows(100);
    }
    return total;
}

function waitForReply() {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
}

// Each task is new code with young closures, and a few of them last long enough for a
// recorder that is kept waiting to see them twice.
function churn(lengthMs) {
    const end = Date.now() + lengthMs;
    for (let n = 990; Date.now() < end; n++) {
        new Function(`return function task${n}() {
            let sum = 0;
            const until = Date.now() + ${n % 30 ? 0 : 700};
            for (let i = 0; i < 3000 || Date.now() < until; i++)
                sum += (function step${n}(k) { return new Array(200).fill(k).length; })(i);
            return sum;
        }`)()();
        if (n % 3 === 0) globalThis.gc();
    }
}

// V8's own profiler runs too. Prints how many of its samples are within each function.
function profiled(work) {
    const session = new (require("inspector").Session)();
    session.connect();
    session.post("Profiler.enable");
    session.post("Profiler.setSamplingInterval", {interval: 700});
    session.post("Profiler.start");
    work();
    session.post("Profiler.stop", (_, {profile}) => {
        const nodes = new Map(profile.nodes.map(node => [node.id, node]));
        for (const node of profile.nodes)
            for (const id of node.children || []) nodes.get(id).parent = node;
        const counts = {};
        for (const id of profile.samples)
            for (let node = nodes.get(id); node; node = node.parent)
                counts[node.callFrame.functionName] = (counts[node.callFrame.functionName] || 0) + 1;
        fs.writeSync(1, JSON.stringify(counts) + "\n");
    });
}

const scenes = {
    orders() {
        serveOrders(400);
        waitForReply();
    },
    profile: () => profiled(() => serveOrders(1500)),
    churn: () => churn(2500),
};

// V8's profiler overlooks the code that was compiled before it started.
if (process.argv[2] === "orders") serveOrders(150);
fs.writeSync(1, '{"ready": 1}\n');
fs.readSync(0, Buffer.alloc(1));
scenes[process.argv[2]]();
setTimeout(() => {}, 200);  // Names are read from a living process.
