// An HTTP server with a path for each kind of trouble. Answers a line on stdin with its port.
"use strict";
const crypto = require("crypto");
const fs = require("fs");
const http = require("http");

function rankProducts() {
    let best = 0;
    for (const end = Date.now() + 80; Date.now() < end;)
        for (let i = 0; i < 20000; i++) best = (Math.imul(best, 31) + i) | 0;
    return best;
}

let catalogue = [];

function loadCatalogue() {
    catalogue = Array.from({length: 1500000}, (_, id) => ({id, tags: [id]}));
    return catalogue.length;
}

function dropCaches() {
    globalThis.gc();
    return catalogue.length;
}

function convertImage() {
    require("child_process").execFileSync("sleep", ["0.08"]);
}

function renderPage() {
    return JSON.stringify(Array.from({length: 20}, (_, id) => ({id, name: `item ${id}`})));
}

const paths = {
    "/": reply => reply(renderPage()),
    "/rank": reply => reply(rankProducts()),
    "/later": reply => {
        setTimeout(convertImage, 10);
        reply("started");
    },
    "/load": reply => reply(loadCatalogue()),
    "/collect": reply => reply(dropCaches()),
    "/file": reply => fs.stat("/", () => reply("found")),
    // Replies at once, and leaves a job for each thread of the pool.
    "/rehash": reply => {
        for (let i = 0; i < (process.env.UV_THREADPOOL_SIZE || 4); i++)
            crypto.pbkdf2("secret", "salt", 100000, 32, "sha512", () => {});
        reply("started");
    },
};

const server = http.createServer(function route(request, response) {
    paths[request.url](answer => response.end(String(answer)));
});
server.listen(0, "127.0.0.1", () => {
    process.stdin.on("data", () => console.log(server.address().port));
});
