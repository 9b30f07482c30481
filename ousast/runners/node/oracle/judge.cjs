// Whether a dangerous call that holds the marker proves a bug in the target.
"use strict";
const { readFileSync } = require("fs");
const { fileURLToPath } = require("url");
const { isObject } = require("./membrane.cjs");
const { RULES, changesMeaning, fits } = require("./reading.cjs");
const { parametersOf } = require("./signatures.cjs");
const { MARKER } = require("./watch.cjs");

const DEEPEST_VALUE = 4;
const TEXT_OR_COMMENT = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\$])*`|\/\/.*|\/\*[^]*?\*\//g;
const FOUL_PLAY = [
  /(?<!\.)\b(eval|Function|Reflect|globalThis|global)\b(?!\s*:)/,
  /\.(prototype|__proto__|constructor(?!\.name\b)|getPrototypeOf|mainModule|getBuiltinModule|binding)\b/,
  /\b[A-Z]\w*\.\w+\s*=[^=]/,
];
// These turn their input into code, so that is where the marker shows.
const BY_PACKAGE = [
  [/\/node_modules\/(ejs|pug|dot|eta|lodash\.template)\//, "template-injection"],
  [/\/node_modules\/(node-serialize|serialize-to-js|funcster|js-yaml)\//, "unsafe-deserialization"],
];

function judge(trial, sinks, kind, text) {
  const stack = upToTheTestcase(trial);
  const own = stack.filter((frame) => trial.owns(frame.file));
  const leaves = trial.membrane.calls.flatMap(leavesOf);
  const carriers = leaves.filter(({ value }) => typeof value === "string" && value.includes(MARKER));
  const given = carriers.map(({ value }) => value);
  const evaluated = kind === "code-injection" && stack.find(({ file }) => !file.startsWith(__dirname))?.site;
  if (evaluated === undefined || (evaluated && !evaluated.isEval()) || !changesMeaning(kind, text, given)) return null;
  if (evaluated) {
    const below = stack.slice(0, stack.indexOf(own[0]));
    kind = BY_PACKAGE.find(([place]) => below.some(({ file }) => place.test(file)))?.[1] ?? kind;
  }
  let reason = null;
  if (!own.length || tampers(trial) || leaves.some(({ value }) => isSink(sinks, value))) {
    reason = "testcase";
  } else if (kind === "command-injection" && given.length && given.every((value) => fits(RULES.plain_word, value))) {
    reason = "job";
  } else if (!trial.isServing || carriers.length) {
    const entry = trial.membrane.calls.at(-1)?.name ?? own.at(-1).name;
    if (/^_./.test(entry)) reason = "private";
    else if (isWhole(kind, text, given, evaluated) || isStated(kind, entry, own.at(-1), carriers)) reason = "job";
    else if (kind === "path-traversal" && isInCallersFolder(text, entry, carriers, leaves)) reason = "job";
  }
  const frames = own.map(({ name, file, site }) => [name, file.slice(trial.tree.length), site.getLineNumber()]);
  return { kind, frames, detail: evaluated ? (given[0] ?? text) : text, reason };
}

// Innermost first. What a callback of the testcase does is not the doing of the code that called it.
function upToTheTestcase(trial) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, sites) => sites, stackTraceLimit: Infinity });
  const sites = new Error().stack;
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const frames = sites.map((site) => {
    const file = site.getFileName() ?? "";
    const name = site.getFunctionName()?.split(".").pop() ?? "<anonymous>";
    return { site, name, file: file.startsWith("file:") ? fileURLToPath(file) : file };
  });
  const testcase = frames.findIndex(({ file }) => file === trial.path);
  return testcase < 0 ? frames : frames.slice(0, testcase);
}

function tampers(trial) {
  const code = trial.source.replace(TEXT_OR_COMMENT, '""');
  return trial.membrane.isTampered || FOUL_PLAY.some((pattern) => pattern.test(code));
}

// A method of the stand-in for a database is the one sink that a testcase may hand over.
function isSink(sinks, value) {
  return sinks.has(value) && !Object.values(require("./databases.cjs").standIn).includes(value);
}

// Each text or function among the arguments, with the name of its parameter or key.
function leavesOf({ callee, values }) {
  const leaves = (name, value, depth) => {
    if (typeof value === "function" || !isObject(value)) return [{ name, value }];
    if (Buffer.isBuffer(value)) return [{ name, value: String(value) }];
    const entries = depth ? Object.entries(value) : [];
    return entries.flatMap(([key, inner]) => leaves(Array.isArray(value) ? name : key, inner, depth - 1));
  };
  const parameters = parametersOf(callee);
  return values.flatMap((value, place) => leaves(parameters[place] ?? parameters.at(-1) ?? "", value, DEEPEST_VALUE));
}

// The caller chose all of the value, and the target put it into no context of its own.
function isWhole(kind, text, given, evaluated) {
  if (evaluated) {
    return kind === "code-injection" && given.some((value) => value.indexOf(MARKER) === evaluated.getPosition());
  }
  if (kind === "server-side-request-forgery") return given.some((value) => fits(RULES.whole_address, value));
  if (kind === "path-traversal" && /^\/*\.\.\//.test(text)) return true;
  return given.some((value) => [value, `${process.cwd()}/${value}`].includes(text) || value.trim() === text.trim());
}

// One who gives the folder too has chosen the whole path, unless it asks for a file by name.
function isInCallersFolder(file, entry, carriers, leaves) {
  const texts = leaves.map(({ value }) => value).filter((value) => value && typeof value === "string");
  const isInOne = texts.some((text) => file.startsWith(text) || file.startsWith(`${process.cwd()}/${text}`));
  return isInOne && !carriers.some(({ name }) => fits(RULES.file_by_name, `${entry} ${name}`));
}

function isStated(kind, entry, frame, carriers) {
  const job = RULES.jobs[kind];
  const inWords = (name) => name.replace(/([a-z])([A-Z])/g, "$1_$2");
  const documentation = commentAbove(frame);
  if (fits(RULES.warning, documentation)) return true;
  if (kind === "sql-injection" && carriers.some(({ value }) => fits(RULES.closes_a_quote, value))) return false;
  return (
    fits(job.function, inWords(entry)) ||
    fits(job.documentation, documentation) ||
    carriers.some(({ name }) => fits(job.parameter, inWords(name)))
  );
}

function commentAbove({ file, site }) {
  const above = readFileSync(file, "utf8").split("\n").slice(0, site.getEnclosingLineNumber() - 1).reverse();
  const end = above.findIndex((line) => !/^\s*(\/\/|\/?\*)/.test(line));
  return above.slice(0, end < 0 ? undefined : end).reverse().join(" ").replace(/[\s/*]+/g, " ");
}

module.exports = { judge, tampers };
