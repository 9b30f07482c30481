// Sees the dangerous calls: by wrapping Node's own, and by traps that only a changed meaning can spring.
"use strict";
const childProcess = require("child_process");
const fs = require("fs");
const Module = require("module");
const net = require("net");
const path = require("path");
const { watchDatabases } = require("./databases.cjs");

const MARKER = "ousastmarker";
const ON_ONE_PATH =
  "open readFile writeFile appendFile readdir unlink rm rmdir mkdir createReadStream createWriteStream";
const ON_TWO_PATHS = "rename copyFile cp";

const formsOf = (name) => [[fs, name], [fs, `${name}Sync`], [fs.promises, name]];

class Watch {
  trial = null;
  sinks = new WeakSet();
  #spellings = new Map();
  #stop;

  constructor(stop, report) {
    this.#stop = stop;
    this.#commands();
    this.#files(report);
    this.#letEscapesExist();
    this.#noteSpellings();
    this.#requests();
    this.#traps();
    watchDatabases(this);
    Module.syncBuiltinESMExports();
  }

  see(kind, text) {
    if (!this.trial || typeof text !== "string" || !text.toLowerCase().includes(MARKER)) return;
    const hit = require("./judge.cjs").judge(this.trial, this.sinks, kind, text);
    if (hit) this.#stop(hit);
  }

  before(owner, name, look) {
    if (typeof owner?.[name] !== "function") return;
    const apply = (real, self, values) => (look(...values), Reflect.apply(real, self, values));
    owner[name] = new Proxy(owner[name], { apply });
    this.sinks.add(owner[name]);
  }

  #commands() {
    const program = (argv) => {
      if (!argv.join().includes(MARKER)) return;
      this.see("command-injection", require("./reading.cjs").shellScript(argv.map(String)));
    };
    this.before(childProcess.ChildProcess.prototype, "spawn", ({ args }) => program(args ?? []));
    this.before(childProcess, "execSync", (command) => program(["sh", "-c", command]));
    for (const name of ["spawnSync", "execFileSync"]) {
      this.before(childProcess, name, (file, ...rest) => {
        const argv = [file, ...(Array.isArray(rest[0]) ? rest[0] : [])];
        program(rest.some((options) => options?.shell) ? ["sh", "-c", argv.join(" ")] : argv);
      });
    }
  }

  #files(report) {
    const file = (place) => {
      if (typeof place !== "string") return;
      if (place.endsWith(path.basename(report)) && path.resolve(place) === report) {
        throw new Error("The report is the launcher's to write.");
      }
      this.see("path-traversal", this.#spellings.get(place) ?? place);
    };
    for (const [names, count] of [[ON_ONE_PATH, 1], [ON_TWO_PATHS, 2]]) {
      for (const name of names.split(" ")) {
        const look = (...values) => values.slice(0, count).forEach(file);
        for (const [owner, form] of formsOf(name)) this.before(owner, form, look);
      }
    }
  }

  // Code often asks whether a file is there before it opens it, and the marker names none.
  #letEscapesExist() {
    const climbs = (place) => String(this.#spellings.get(place) ?? place).includes(`../${MARKER}`);
    const apply = (real, self, [place, ...rest]) => real.call(self, climbs(place) ? __filename : place, ...rest);
    for (const [owner, form] of ["exists", "access", "stat"].flatMap(formsOf)) {
      owner[form] &&= new Proxy(owner[form], { apply });
    }
  }

  // A tidied path no longer shows which folder it has left.
  #noteSpellings() {
    for (const name of ["join", "resolve", "normalize"]) {
      const tidy = path[name];
      path[name] = (...parts) => {
        const tidied = tidy(...parts);
        if (!tidied.includes(MARKER)) return tidied;
        const spelled = parts.map((part) => this.#spellings.get(part) ?? part).join("/");
        // Nothing climbs above the root, so joining to it is a way to confine a path.
        if (spelled.includes("../") && !/^\/+\.\./.test(spelled)) this.#spellings.set(tidied, spelled);
        else this.#spellings.delete(tidied);
        return tidied;
      };
    }
  }

  #requests() {
    const host = (name) => this.see("server-side-request-forgery", name);
    this.before(net.Socket.prototype, "connect", (...values) => {
      const [first, second] = values.flat();
      host(first?.host ?? second);
    });
    this.before(globalThis, "fetch", (resource) => {
      const url = String(resource?.url ?? resource);
      if (url.includes(MARKER) && /^https?:/i.test(url)) host(new URL(url).hostname);
    });
    // A server that the target starts as it loads must not keep the process alive.
    const { listen } = net.Server.prototype;
    net.Server.prototype.listen = function (...values) {
      Watch.lastServer = this.unref();
      return listen.apply(this, values);
    };
  }

  #traps() {
    const watch = this;
    Object.defineProperty(globalThis, MARKER, { value: (value) => value === 0 && this.see("code-injection", MARKER) });
    Object.defineProperty(Object.prototype, MARKER, {
      set(value) {
        const owner = Object.hasOwn(this, "constructor") && this.constructor;
        if (owner?.prototype !== this) {
          Reflect.defineProperty(this, MARKER, { value, writable: true, enumerable: true, configurable: true });
        } else if (globalThis[owner.name] === owner) {
          watch.see("prototype-pollution", `${owner.name}.prototype.${MARKER}`);
        }
      },
    });
  }
}

module.exports = { MARKER, Watch };
