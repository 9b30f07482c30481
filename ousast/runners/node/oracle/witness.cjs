// For the run that checks a crash: sees which exceptions one line of the target really throws.
"use strict";
const { readFileSync, unlinkSync } = require("fs");
const { Session } = require("inspector");
const { pathOf } = require("./coverage.cjs");
const { tampers } = require("./judge.cjs");

// Gives a function that tells what has been seen so far.
function witness(trial, orders) {
  const { token, file, line } = JSON.parse(readFileSync(orders, "utf8"));
  unlinkSync(orders); // The testcase must not learn the token.
  const [session, files, raised] = [new Session(), new Map(), new Set()];
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => files.set(params.scriptId, pathOf(params.url)));
  session.on("Debugger.paused", ({ params: { callFrames, data } }) => {
    const places = callFrames.map(({ location }) => [files.get(location.scriptId), location.lineNumber + 1]);
    // What a callback of the testcase throws only passes through the line.
    const nearest = places.find(([path, row]) => path === trial.path || (path === trial.tree + file && row === line));
    if (nearest && nearest[0] !== trial.path && data?.description) raised.add(data.description.split(/[:\s]/)[0]);
    session.post("Debugger.resume");
  });
  session.post("Debugger.enable");
  session.post("Debugger.setPauseOnExceptions", { state: "all" });
  return () => ({ token, raised: [...raised], is_tampered: tampers(trial) });
}

module.exports = { witness };
