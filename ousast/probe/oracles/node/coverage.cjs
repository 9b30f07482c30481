// Which of the target's functions ran, as V8 counts them.
"use strict";
const { readFileSync } = require("fs");
const { Session } = require("inspector");
const { fileURLToPath } = require("url");

// Gives a function that lists those which ran since it was last called.
function record(trial) {
  const session = new Session();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.startPreciseCoverage", { callCount: true });
  return () => {
    let scripts = [];
    session.post("Profiler.takePreciseCoverage", (_, answer) => (scripts = answer.result));
    return scripts.flatMap(({ url, functions }) => {
      const file = url.startsWith("file:") ? fileURLToPath(url) : url;
      if (!trial.owns(file)) return [];
      const text = readFileSync(file, "utf8");
      return functions
        .filter(({ ranges }) => ranges[0].count)
        .map(({ functionName, ranges }) => ({
          name: functionName.split(".").pop(),
          file: file.slice(trial.tree.length),
          line: text.slice(0, ranges[0].startOffset).split("\n").length,
        }));
    });
  };
}

module.exports = { record };
