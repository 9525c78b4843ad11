// Answers each line on stdin from libuv's thread pool. Its event loop also runs a timer.
setInterval(() => {}, 200);
require("readline").createInterface({input: process.stdin})
    .on("line", () => require("fs").stat("/", () => console.log("done")));
