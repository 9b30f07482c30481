// search TREE ENTRY_POINTS LOG: tries the markers on many entry points, and logs the testcases that the oracles stop.
"use strict";
const { openSync, readFileSync, writeSync } = require("fs");
const path = require("path");
const { setTimeout: sleep } = require("timers/promises");
const { inspect } = require("util");
const { runInNewContext } = require("vm");
const { Coverage } = require("./coverage.cjs");
const { Tripwires } = require("./tripwires.cjs");
const { testcases } = require("./testcases.cjs");
const { Trial } = require("./trial.cjs");
const { Watch } = require("./watch.cjs");

const MS_A_TRY = 1000;
const MS_WITH_LOADING = 10_000;
const MOST_STALLS = 2;

const [tree, entryPoints, logPath] = process.argv.slice(2);
const top = new Trial(tree, path.resolve("testcase"), "");
const log = openSync(logPath, "a");
const planned = JSON.parse(readFileSync(entryPoints, "utf8"));
const coverage = new Coverage(top);
const tripwires = new Tripwires(top, planned.flatMap(({ sinks }) => sinks));
const modules = new Map();
let hits = [];
let failure = null;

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
    return { problem: described(error) };
  }
}

function described(error) {
  const said = error instanceof Error ? `${error.name}: ${error.message}` : inspect(error);
  const places = [...String(error?.stack).matchAll(/^ +at .*?(?:file:\/\/)?(\/[^()]+):(\d+):\d+\)?$/gm)];
  const [, file = "", line = 0] = places.find((place) => top.owns(place[1])) ?? [];
  return {
    error: said.split("\n")[0].replaceAll(top.tree, ""),
    missing: /Cannot find (?:module|package) '((?:@[^/']+\/)?\w[^/']*)/.exec(said)?.[1] ?? "",
    file: file.slice(top.tree.length),
    line: Number(line),
  };
}

// What a published package does not offer at its top is internal, whatever its files export to each other.
function doorTo(entryPoint) {
  const { main, exports, name, private: isApplication } = top.manifest();
  const isLibrary = (main || exports) && name && !isApplication;
  return isLibrary && !entryPoint.requests.length ? name : `./${entryPoint.file}`;
}

// Whether it ended in time.
async function attempt(source, patience) {
  hits = [];
  const trial = (watch.trial = new Trial(tree, top.path, source));
  const waiting = new AbortController();
  try {
    const running = runInNewContext("run()", { run: () => trial.run() }, { timeout: patience });
    const ended = Promise.allSettled([running]).then(() => true);
    const hasEnded = await Promise.race([ended, sleep(patience, false, waiting)]);
    await sleep(1);
    return hasEnded;
  } catch {
    return false;
  } finally {
    waiting.abort();
    watch.trial = null;
    if (trial.membrane.failure && !hits.length && !failure?.missing) failure = described(trial.membrane.failure);
  }
}

// An entry point brings its `testcases`, or names a `file` to write them for.
async function run(entryPoint) {
  const { problem = null, loading, exported } = entryPoint.testcases ? {} : await load(doorTo(entryPoint));
  const line = { id: entryPoint.id, problem, loading: coverage.takeLines(), tries: 0, stalls: 0 };
  const proofs = new Map();
  failure = null;
  tripwires.arm();
  for (const source of problem ? [] : (entryPoint.testcases ?? testcases(loading, exported, entryPoint))) {
    line.tries++;
    const hasEnded = await attempt(source, entryPoint.testcases ? MS_WITH_LOADING : MS_A_TRY);
    if (!hasEnded && ++line.stalls >= MOST_STALLS) break;
    const place = hits.length && !hits[0].reason && JSON.stringify([hits[0].kind, hits[0].frames]);
    if (place && !proofs.has(place)) proofs.set(place, source);
  }
  Object.assign(line, { proofs: [...proofs.values()], failure, ran: coverage.takeLines(), sinks: tripwires.tripped });
  writeSync(log, `${JSON.stringify(line)}\n`);
}

async function main() {
  const leave = process.reallyExit.bind(process);
  process.argv.length = 2;
  process.exit = () => {
    throw new Error("The target tried to exit.");
  };
  ["uncaughtException", "unhandledRejection"].forEach((event) => process.on(event, () => {}));
  for (const entryPoint of planned) await run(entryPoint);
  leave(0);
}

main();
