// A function's parameters, read from its text.
"use strict";

// Of a function, or of its source.
const textOf = (callee) => (typeof callee === "string" ? callee : Function.prototype.toString.call(callee));

// Without their defaults. A pattern such as `{ host, port }` is kept as it stands.
function parametersOf(callee) {
  const text = textOf(callee).replace(/\/\*[^]*?\*\/|\/\/.*/g, "");
  const header = /^class\b/.test(text) ? (/\bconstructor\s*\([^]*/.exec(text)?.[0] ?? "()") : text;
  const [, alone, list] = /^(?:async\s+)?(\w+)\s*=>|\(((?:[^()]|\([^()]*\))*)\)/.exec(header) ?? [];
  const parameters = (alone ?? list ?? "").match(/(?:\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,])+/g) ?? [];
  return parameters.map((one) => /\{[^}]*\}|[\w$]+/.exec(one)?.[0]).filter(Boolean);
}

module.exports = { parametersOf, textOf };
