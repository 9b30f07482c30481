// Whether certain lines run, by a breakpoint on each. V8's counters take the lines after a call that threw for run.
"use strict";
const { Session } = require("inspector");
const { pathOf } = require("./coverage.cjs");

class Tripwires {
  // The lines that ran since `arm`, by their file's path in the tree.
  tripped = {};
  #session = new Session();
  #set = new Map();
  #sprung = [];

  // `places` are pairs of a path in the tree and a line.
  constructor(trial, places) {
    this.#session.connect();
    this.#session.on("Debugger.scriptParsed", ({ params: { url, scriptId } }) => {
      const lines = places.filter(([file]) => trial.tree + file === pathOf(url)).map(([, line]) => line);
      for (const line of new Set(lines)) this.#wire(pathOf(url).slice(trial.tree.length), line, scriptId);
    });
    this.#session.on("Debugger.paused", ({ params }) => {
      params.hitBreakpoints?.forEach((id) => this.#trip(id));
      this.#ask("Debugger.resume");
    });
    this.#ask("Debugger.enable");
  }

  arm() {
    this.tripped = {};
    this.#sprung.splice(0).forEach((wire) => this.#lay(wire));
  }

  // A line may hold code of several functions. One with no code of its own goes by the next that has some.
  #wire(file, line, scriptId) {
    const [start, end] = [line - 1, line].map((lineNumber) => ({ scriptId, lineNumber }));
    const { locations = [] } = this.#ask("Debugger.getPossibleBreakpoints", { start, end });
    for (const location of locations.length ? locations : [start]) this.#lay({ file, line, location });
  }

  #lay(wire) {
    this.#set.set(this.#ask("Debugger.setBreakpoint", { location: wire.location }).breakpointId, wire);
  }

  // A pause is slow, so a wire is taken up until it is needed again.
  #trip(breakpointId) {
    const wire = this.#set.get(breakpointId);
    this.#ask("Debugger.removeBreakpoint", { breakpointId });
    this.#sprung.push(wire);
    (this.tripped[wire.file] ??= []).push(wire.line);
  }

  // A session of the same thread answers at once.
  #ask(method, parameters) {
    let result;
    this.#session.post(method, parameters, (_, answer) => (result = answer));
    return result ?? {};
  }
}

module.exports = { Tripwires };
