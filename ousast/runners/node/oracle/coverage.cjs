// Which of the target's functions and lines ran, as V8 counts them.
"use strict";
const { readFileSync } = require("fs");
const { Session } = require("inspector");
const { fileURLToPath } = require("url");

const pathOf = (url) => (url.startsWith("file:") ? fileURLToPath(url) : url);

// Each `take` tells of what ran since the one before.
class Coverage {
  #session = new Session();
  #trial;

  constructor(trial) {
    this.#trial = trial;
    this.#session.connect();
    this.#session.post("Profiler.enable");
    this.#session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  }

  takeNames() {
    const entered = this.#take().flatMap(({ functions }) => functions.filter(({ ranges }) => ranges[0].count));
    return entered.map(({ functionName }) => functionName.split(".").pop());
  }

  // The lines inside functions, by their file's path in the tree.
  takeLines() {
    const files = {};
    for (const { file, functions } of this.#take()) {
      (files[file.slice(this.#trial.tree.length)] ??= []).push(...linesRun(readFileSync(file, "utf8"), functions));
    }
    return files;
  }

  #take() {
    let scripts = [];
    this.#session.post("Profiler.takePreciseCoverage", (_, answer) => (scripts = answer.result));
    const placed = scripts.map(({ url, functions }) => ({ file: pathOf(url), functions }));
    return placed.filter(({ file }) => this.#trial.owns(file));
  }
}

// A line goes by its first character. One that holds a whole function goes by that function instead, since
// defining a function does not enter it.
function linesRun(text, functions) {
  const isTop = ({ functionName, ranges: [{ startOffset, endOffset }] }) =>
    !functionName && startOffset === 0 && endOffset >= text.length - 1;
  const inner = functions.filter((one) => !isTop(one));
  const hasRun = new Uint8Array(text.length);
  // V8 lists a range before those that lie inside it.
  for (const { startOffset, endOffset, count } of inner.flatMap(({ ranges }) => ranges)) {
    hasRun.fill(count ? 1 : 0, startOffset, endOffset);
  }
  for (const { startOffset, endOffset, count } of inner.map(({ ranges }) => ranges[0]).reverse()) {
    const isOneLine = !text.slice(startOffset, endOffset).includes("\n");
    if (isOneLine || count) hasRun.fill(count ? 1 : 0, text.lastIndexOf("\n", startOffset) + 1, startOffset + 1);
  }
  let offset = 0;
  return text.split("\n").flatMap((line, index) => {
    const first = offset + line.search(/\S|$/);
    offset += line.length + 1;
    return hasRun[first] ? [index + 1] : [];
  });
}

module.exports = { Coverage, pathOf };
