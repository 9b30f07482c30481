// scout TREE OBJECTIVES LOG: tries the markers on many entry points, and logs the testcases that the oracles stop.
"use strict";
const { openSync, readFileSync, writeSync } = require("fs");
const path = require("path");
const { setTimeout: sleep } = require("timers/promises");
const { runInNewContext } = require("vm");
const { record } = require("./coverage.cjs");
const { testcases } = require("./testcases.cjs");
const { Trial } = require("./trial.cjs");
const { Watch } = require("./watch.cjs");

const MS_A_TRY = 1000;
const MOST_STALLS = 2;

const [tree, objectives, logPath] = process.argv.slice(2);
const top = new Trial(tree, path.resolve("testcase"), "");
const log = openSync(logPath, "a");
const functionsRun = record(top);
const modules = new Map();
let hits = [];

const watch = new Watch((hit) => {
  hits.push(hit);
  throw new Error("Stopped.");
}, path.resolve(logPath));

// A module that fails is tried once.
async function load(name) {
  if (!modules.has(name)) modules.set(name, await loaded(name));
  return modules.get(name);
}

async function loaded(name) {
  const spelled = JSON.stringify(name);
  try {
    try {
      return { loading: `require(${spelled})`, exported: top.requireInTree(top.resolve(name)) };
    } catch (error) {
      if (!/^ERR_REQUIRE_(ESM|ASYNC_MODULE)$/.test(error.code)) throw error;
      return { loading: `await import(${spelled})`, exported: await import(top.resolve(name)) };
    }
  } catch (error) {
    const missing = /Cannot find (?:module|package) '((?:@[^/']+\/)?\w[^/']*)/.exec(error?.message)?.[1];
    return { problem: missing ? `needs ${missing}` : `raises ${error?.name}` };
  }
}

// What a published package does not offer at its top is internal, whatever its files export to each other.
function doorTo(objective) {
  const { main, exports, name, private: isApplication } = top.manifest();
  const isLibrary = (main || exports) && name && !isApplication;
  return isLibrary && !objective.requests.length ? name : `./${objective.file}`;
}

// Whether it ended in time.
async function attempt(source) {
  hits = [];
  const trial = (watch.trial = new Trial(tree, top.path, source));
  const waiting = new AbortController();
  try {
    const running = runInNewContext("run()", { run: () => trial.run() }, { timeout: MS_A_TRY });
    const ended = Promise.allSettled([running]).then(() => true);
    const hasEnded = await Promise.race([ended, sleep(MS_A_TRY, false, waiting)]);
    await sleep(1);
    return hasEnded;
  } catch {
    return false;
  } finally {
    waiting.abort();
    watch.trial = null;
  }
}

async function run(objective) {
  const { problem = "", loading, exported } = await load(doorTo(objective));
  const proofs = new Map();
  let stalls = 0;
  functionsRun();
  for (const source of problem ? [] : testcases(loading, exported, objective)) {
    if (!(await attempt(source)) && ++stalls >= MOST_STALLS) break;
    const place = hits.length && !hits[0].reason && JSON.stringify([hits[0].kind, hits[0].frames]);
    if (place && !proofs.has(place)) proofs.set(place, source);
  }
  const ran = functionsRun().map(({ file, line }) => [file, line]);
  writeSync(log, `${JSON.stringify({ id: objective.id, problem, proofs: [...proofs.values()], ran })}\n`);
}

async function main() {
  const leave = process.reallyExit.bind(process);
  process.argv.length = 2;
  process.exit = () => {
    throw new Error("The target tried to exit.");
  };
  ["uncaughtException", "unhandledRejection"].forEach((event) => process.on(event, () => {}));
  for (const objective of JSON.parse(readFileSync(objectives, "utf8"))) await run(objective);
  leave(0);
}

main();
