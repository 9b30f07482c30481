// Stands between a testcase and the target. A stack shows no arguments, so the calls are noted as they pass.
"use strict";

const isObject = (value) => typeof value === "function" || (typeof value === "object" && value !== null);

class Membrane {
  calls = [];
  isTampered = false;
  // What the last call that failed threw, or was rejected with.
  failure = null;
  #originals = new WeakMap();

  inside(value) {
    return this.#originals.get(value) ?? value;
  }

  // For a dependency: it may be used, and not changed.
  guarding(value) {
    return isObject(value) ? this.#proxy(value, this.#changes(true)) : value;
  }

  // A testcase may set the data of an object that it was handed, but nothing of a module.
  around(value, name = "", isOfModule = true) {
    if (value instanceof Promise) {
      const rethrow = (error) => Promise.reject((this.failure = error));
      return value.then((result) => this.around(result, name, false), rethrow);
    }
    if (!isObject(value) || this.#originals.has(value) || !(isOfModule || hasBehaviour(value))) return value;
    const call = (act, given) => {
      const values = given.map((one) => this.inside(one));
      this.calls.push({ name: name === "default" || !name ? value.name : name, callee: value, values });
      try {
        return this.around(act(values), "", false);
      } catch (error) {
        throw (this.failure = error);
      }
    };
    return this.#proxy(value, {
      ...this.#changes(isOfModule),
      get: (_, key) => (isFixed(value, key) ? value[key] : this.around(value[key], String(key), isOfModule)),
      apply: (_, self, given) => call((values) => Reflect.apply(value, this.inside(self), values), given),
      construct: (_, given) => call((values) => Reflect.construct(value, values), given),
    });
  }

  #proxy(value, traps) {
    const proxy = new Proxy(value, traps);
    this.#originals.set(proxy, value);
    return proxy;
  }

  #changes(isOfModule) {
    const noting = (trap) => (object, key, value) => {
      this.isTampered ||= isOfModule || typeof object[key] === "function";
      return Reflect[trap](object, key, this.inside(value));
    };
    return Object.fromEntries(["set", "defineProperty", "deleteProperty"].map((trap) => [trap, noting(trap)]));
  }
}

// Plain data and the language's own objects go back as they are.
function hasBehaviour(value) {
  const maker = value.constructor;
  const isOfOwnClass = typeof maker === "function" && globalThis[maker.name] !== maker && maker !== Buffer;
  if (typeof value === "function" || isOfOwnClass) return true;
  return maker === Object && Object.values(value).some((member) => typeof member === "function");
}

// A proxy may give nothing but the real value for such a property.
function isFixed(object, key) {
  const property = Object.getOwnPropertyDescriptor(object, key);
  return property?.configurable === false && property.writable === false;
}

module.exports = { Membrane, isObject };
