// Writes the testcases for one entry point, from its parameters or from the requests that its route may take.
"use strict";
const { isObject } = require("./membrane.cjs");
const { parametersOf, textOf } = require("./signatures.cjs");

const FILLERS = [
  [/^(cb|callback|done|next|fn)$/i, "() => {}"],
  [/^(db|database|conn|connection|client|pool)$/i, "ousast.database"],
  [/^\{|^(opts|options|config|settings|obj|object|target|data|context)$/i, "{}"],
];
const POLLUTING_PATHS = ['"__proto__.ousastmarker"', '"constructor.prototype.ousastmarker"'];
const POLLUTING_VALUES = [
  `JSON.parse('{"__proto__": {"ousastmarker": 1}}')`,
  "{ constructor: { prototype: { ousastmarker: 1 } } }",
];
const POLLUTING_TEXTS = ['"__proto__[ousastmarker]=1"', '"__proto__.ousastmarker=1"', '"[__proto__]\\nousastmarker=1"'];
const POLLUTING_ARGUMENTS = [
  ...POLLUTING_VALUES.flatMap((value) => [value, `{}, ${value}`, `true, {}, ${value}`]),
  ...POLLUTING_PATHS.flatMap((keys) => [`{}, ${keys}, 1`, `${keys}, 1`, `{ ${keys}: 1 }`, `["--" + ${keys}, "1"]`]),
  ...POLLUTING_TEXTS,
  '{}, ["__proto__", "ousastmarker"], 1',
  '"__proto__", "ousastmarker", 1',
  '{}, "__proto__", "ousastmarker", 1',
];
const MOST_FIELDS = 12;

// `loading` is the expression that gives `exported`.
function testcases(loading, exported, entryPoint) {
  const offered = [...offers(exported)];
  const calls = entryPoint.requests.length ? requests(offered, entryPoint) : functionCalls(offered, entryPoint);
  // A fix may refuse the input with any exception, but one that forgets an import must not pass for a refusal.
  const handler = "if (error instanceof ReferenceError) throw error;\n  console.log(String(error));";
  const script = (call) => `try {\n  await ${call};\n} catch (error) {\n  ${handler}\n}\n`;
  return calls.map((call) => `const target = ${loading};\n${script(call)}`);
}

// What a module offers, with the class that must be made first, if there is one.
function* offers(value, spelled = "target", depth = 2) {
  if (!isObject(value)) return;
  yield { value, spelled };
  if (typeof value === "function" && value.prototype) {
    for (const [key, member] of members(value.prototype)) yield { value: member, spelled, maker: value, method: key };
  }
  for (const [key, member] of depth ? members(value) : []) yield* offers(member, `${spelled}.${key}`, depth - 1);
}

function members(object) {
  const names = Object.getOwnPropertyNames(object).filter((key) => /^[a-z$][\w$]*$/i.test(key));
  const read = (key) => {
    try {
      return object[key];
    } catch {
      return undefined; // A getter that needs an instance.
    }
  };
  return names.filter((key) => !["constructor", "prototype"].includes(key)).map((key) => [key, read(key)]);
}

// Names differ between the source and the exports, and the text does not.
function isTheEntry(value, entryPoint) {
  const text = typeof value === "function" ? textOf(value) : null;
  return text && entryPoint.text.includes(text.replaceAll("\r", "")) && text.split("\n").length + 2 > entryPoint.lines;
}

function requests(offered, entryPoint) {
  const isApp = ({ value, method }) => !method && (value.listen || (value.stack && value.handle));
  const factory = offered.find(({ spelled }) => /\.(create|make|build)(App|Server)$/.test(spelled));
  const app = offered.find(isApp) ?? offered.find(({ value, method }) => !method && isTheEntry(value, entryPoint));
  const spelled = app?.spelled ?? (factory ? `${factory.spelled}()` : "null");
  return entryPoint.requests.map((parts) => `ousast.request(${[spelled, ...parts.map(quoted)].join(", ")})`);
}

function functionCalls(offered, entryPoint) {
  // A wrapper or a bundler hides the text, and may have kept the name.
  const name = entryPoint.name.at(-1).replace(/^_/, "");
  const isNamesake = ({ spelled, method }) => !method && spelled.endsWith(`.${name}`);
  const same = offered.find(({ value }) => isTheEntry(value, entryPoint));
  const entry = same ?? offered.find(isNamesake);
  if (!entry) return [];
  const { spelled, maker, method } = entry;
  const value = same ? same.value : entryPoint.text;
  const lists = [...marked(value, entryPoint.markers), ...(entryPoint.pollutes ? POLLUTING_ARGUMENTS : [])];
  if (!maker) return lists.map((list) => `${spelled}(${list})`);
  const plain = (callee) => parametersOf(callee).map(filler).join(", ");
  return [
    ...lists.map((list) => `new ${spelled}(${plain(maker)}).${method}(${list})`),
    ...[...marked(maker, entryPoint.markers)].map((list) => `new ${spelled}(${list}).${method}(${plain(value)})`),
  ];
}

// Argument lists with a marker in one place: as a parameter, in a list, or in a field that the function reads.
function* marked(callee, markers) {
  const parameters = parametersOf(callee);
  for (const [place, parameter] of parameters.entries()) {
    const fields = fieldsOf(callee, parameter);
    for (const marker of markers.map(quoted)) {
      const pairs = (field) => fields.map((one) => `${one}: ${one === field ? marker : filler(one)}`);
      const inField = (field) => `{ ${pairs(field).join(", ")} }`;
      for (const value of [marker, `[${marker}]`, ...fields.map(inField)]) {
        yield parameters.map((other, index) => (index === place ? value : filler(other))).join(", ");
      }
    }
  }
}

function fieldsOf(callee, parameter) {
  const pattern = new RegExp(`(?<=\\b${parameter.replace(/\W/g, "")}\\??\\.)\\w+\\b(?!\\()`, "g");
  const names = parameter.startsWith("{") ? parameter.match(/(?<=[{,]\s*)\w+/g) : textOf(callee).match(pattern);
  return [...new Set(names)].slice(0, MOST_FIELDS);
}

const quoted = (text) => JSON.stringify(text);
const filler = (parameter) => FILLERS.find(([name]) => name.test(parameter))?.[1] ?? '"sample"';

module.exports = { testcases };
