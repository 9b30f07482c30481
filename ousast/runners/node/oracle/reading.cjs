// Whether the marker has changed what a command, a statement, a path or an address means.
"use strict";
const { MARKER } = require("./watch.cjs");
const RULES = require("./rules.json");

const USUAL_CLIMB = 3;

const fits = (pattern, text) => new RegExp(pattern, "i").test(text);
const climb = (file) => (new RegExp(RULES.climb, "i").exec(file)?.[1] ?? "").split("..").length - 1;

// What a shell is told to run, if the program is one.
function shellScript(argv) {
  const option = argv.findIndex((word) => /^-[a-z]*c$/.test(word));
  return option > 0 && fits(RULES.shell, argv[0]) ? argv[option + 1] : "";
}

function changesMeaning(kind, text, given) {
  switch (kind) {
    case "command-injection":
      return readsAsSyntax("arguments", text);
    case "sql-injection":
      // A backslash escapes a quote in some dialects only, so the marker must stand free either way.
      return readsAsSyntax("statement", text) && readsAsSyntax("statement", text.replace(/\\[\s\S]/g, ""));
    case "path-traversal":
      // A shorter climb than the caller's is the target's own.
      return climb(text) >= Math.min(USUAL_CLIMB, ...given.map(climb).filter(Boolean));
    default:
      return kind !== "server-side-request-forgery" || text.toLowerCase() === `${MARKER}.invalid`;
  }
}

// Runs a grammar of the rules. In each state the first pattern that fits acts, or else a character is skipped.
function readsAsSyntax(start, text) {
  const states = [start];
  for (let position = 0; position < text.length; ) {
    const matchHere = (pattern) => Object.assign(new RegExp(pattern, "iy"), { lastIndex: position }).exec(text);
    const [pattern, action] = RULES.grammars[states.at(-1)].find(([one]) => matchHere(one)) ?? ["[^]", "stay"];
    const [match, [verb, state]] = [matchHere(pattern), action.split(" ")];
    if (verb === "hit" || (verb === "reread" && readsAsSyntax(state, match[1]))) return true;
    if (verb === "become" || (verb === "leave" && states.length > 1)) states.pop();
    if (verb === "become" || verb === "enter") states.push(state);
    position += match[0].length;
  }
  return false;
}

module.exports = { RULES, changesMeaning, fits, shellScript };
