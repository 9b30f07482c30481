// A testcase, and the tree that it calls.
"use strict";
const { existsSync, readFileSync, realpathSync } = require("fs");
const { createRequire } = require("module");
const path = require("path");
const { compileFunction } = require("vm");
const { Membrane } = require("./membrane.cjs");

const OFF_LIMITS = /^(node:)?(child_process|vm|module|inspector|worker_threads|test|process)$|ousast_launcher/;

class Trial {
  constructor(tree, file, source) {
    this.tree = realpathSync(tree) + path.sep;
    this.path = file;
    this.source = source;
    this.membrane = new Membrane();
    this.isServing = false;
    this.requireInTree = createRequire(path.join(this.tree, "testcase.cjs"));
  }

  owns(file) {
    return file.startsWith(this.tree) && !file.slice(this.tree.length - 1).includes("/node_modules/");
  }

  manifest() {
    const file = path.join(this.tree, "package.json");
    return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
  }

  // A relative name starts at the top of the tree, or else beside the testcase. The package's own name is the tree.
  resolve(name) {
    try {
      return this.requireInTree.resolve(name);
    } catch (error) {
      const [first, own] = [name.startsWith(".") && path.resolve(path.dirname(this.path), name), this.manifest().name];
      const other = first || (`${name}/`.startsWith(`${own}/`) && this.tree + name.slice(own.length + 1));
      if (!other) throw error;
      return this.requireInTree.resolve(other);
    }
  }

  run() {
    const shown = (name, exported) => {
      if (OFF_LIMITS.test(name)) this.membrane.isTampered = true;
      return this.owns(this.resolve(name)) ? this.membrane.around(exported) : this.membrane.guarding(exported);
    };
    const load = (name) => shown(name, this.requireInTree(this.resolve(name)));
    load.later = async (name) => shown(name, await import(this.resolve(name)));
    const module = (load.main = { exports: {} });
    const ousast = {
      database: require("./databases.cjs").standIn,
      request: (app, ...rest) => require("./serving.cjs").request(this, this.membrane.inside(app), ...rest),
    };
    const scope = { require: load, module, exports: module.exports, ousast };
    Object.assign(scope, { __filename: this.path, __dirname: path.dirname(this.path) });
    const source = asScript(this.source);
    const body = /\bawait\b/.test(source) ? `return (async () => {${source}\n})();` : source;
    return compileFunction(body, Object.keys(scope), { filename: this.path })(...Object.values(scope));
  }
}

// Imports must pass through the membrane too, so a module is run as a script with the same lines.
function asScript(source) {
  const declared = (_, clause, name) => {
    const loaded = `await import(${name})`;
    if (clause.startsWith("*")) return `const ${clause.split(/\s+/).pop()} = ${loaded}`;
    const bindings = clause.replace(/^(\w+)/, "default as $1").replace(/[{}]/g, "");
    return `const {${bindings.replace(/\s+as\s+/g, ": ")}} = ${loaded}`;
  };
  return source
    .replace(/^#!/, "//")
    .replace(/^import\s*([\w{*][^"';]*?)\s*from\s*("[^"]*"|'[^']*')/gm, declared)
    .replace(/^import\s*("[^"]*"|'[^']*')/gm, "await import($1)")
    .replace(/\bawait import\(/g, "await require.later(");
}

module.exports = { Trial };
