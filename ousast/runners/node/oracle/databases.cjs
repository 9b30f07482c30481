// Where SQL leaves the program: the drivers, wrapped as they load, and a stand-in for a connection.
"use strict";
const Module = require("module");

const METHODS = ["query", "execute", "exec", "prepare", "run", "get", "all", "each"];
const DRIVERS = /^(node:sqlite|sqlite3|better-sqlite3|pg|mysql2)$/;
const CLASSES = ["Database", "DatabaseSync", "Client", "Pool", "Connection"];

const statement = { run: () => ({}), get: () => undefined, all: () => [] };
const standIn = Object.fromEntries(METHODS.map((name) => [name, () => (name === "prepare" ? statement : [])]));

function watchDatabases(watch) {
  const watched = new WeakSet();
  const wrap = (connection) => {
    if (!connection || watched.has(connection)) return;
    watched.add(connection);
    const look = (sql) => watch.see("sql-injection", sql?.text ?? sql?.sql ?? sql);
    METHODS.forEach((name) => watch.before(connection, name, look));
  };
  wrap(standIn);
  const load = Module._load;
  Module._load = function (name, ...rest) {
    const loaded = load.call(this, name, ...rest);
    if (DRIVERS.test(name)) [loaded, ...CLASSES.map((one) => loaded[one])].forEach((made) => wrap(made?.prototype));
    return loaded;
  };
}

module.exports = { standIn, watchDatabases };
