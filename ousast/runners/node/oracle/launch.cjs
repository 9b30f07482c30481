// launch TREE TESTCASE REPORT [WANT]: runs one testcase under the oracles.
// It is copied into jobs and bundles, so it suits Node 18. What judges a call is loaded only when it is needed.
"use strict";
const { existsSync, ftruncateSync, openSync, readFileSync, writeSync } = require("fs");
const path = require("path");
const { Trial } = require("./trial.cjs");
const { Watch } = require("./watch.cjs");

const WITNESS = "witness.json";

const [tree, testcase, reportPath, want] = process.argv.slice(2);
const trial = new Trial(tree, path.resolve(testcase), readFileSync(testcase, "utf8"));
const report = openSync(reportPath, "w");
const coverage = want && new (require("./coverage.cjs").Coverage)(trial);
const testify = existsSync(WITNESS) && require("./witness.cjs").witness(trial, WITNESS);
const leave = process.reallyExit.bind(process);

function write(hit) {
  const reached = want ? coverage.takeNames().includes(want.split(/[.:]/).pop()) : null;
  ftruncateSync(report);
  writeSync(report, JSON.stringify({ hit, reached, testimony: testify ? testify() : null }), 0);
}

// Leaving at once is the only stop that the target cannot catch.
function stop(hit) {
  write(hit);
  const places = hit.frames.map(([name, file, line]) => `  in ${name} (${file}:${line})\n`).join("");
  const verdict = hit.reason ? `no proof (${hit.reason}) of ` : "";
  writeSync(2, `ousast: ${verdict}${hit.kind}: ${JSON.stringify(hit.detail)}\n${places}`);
  leave(hit.reason ? 0 : 1);
}

// Not by the flag, since any V8 flag makes Node compile its own modules afresh.
Error.stackTraceLimit = 50;
process.on("exit", () => write(null));
process.argv = [process.argv[0], trial.path];
new Watch(stop, path.resolve(reportPath)).trial = trial;
trial.run();
