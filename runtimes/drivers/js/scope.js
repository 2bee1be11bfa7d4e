// The variables that a session's calls share. runtimes/internal/ecma rewrites declarations into uses of them.
"use strict";

/** @typedef {{get: () => unknown, set?: (value: unknown) => void}} Local */

/** @param {string} name
 * @param {unknown} value */
function store(name, value) {
  Object.defineProperty(globalThis, name, { value, writable: true, enumerable: true, configurable: true });
}

/** Gives a hoisted function the name that it was declared with. Bun prints the display name.
 * @param {Function} declared
 * @param {string} name */
function rename(declared, name) {
  if (typeof Bun !== "undefined") Object.defineProperty(declared, "displayName", { value: name, writable: true, configurable: true });
  return Object.defineProperty(declared, "name", { value: name });
}

/** @param {string} name */
const read = (name) => Reflect.get(globalThis, name);

/** Variables are properties of the global object, so a function always sees the latest definition of another.
 * A global named like a built-in, such as URL or fetch, would break libraries. It is a "shadow": each call gets a local copy. */
class Scope {
  #builtIns = new Set([...Object.getOwnPropertyNames(globalThis), "require", "module", "exports", "__filename", "__dirname"]);
  /** @type {Map<string, unknown>} */
  #shadows = new Map();
  /** The running call's locals whose values are kept when it ends.
   * @type {Map<string, Local>} */
  #locals = new Map();
  /** @type {Set<string>} */
  #sealed = new Set();
  /** For each variable that a loop has borrowed, the function that takes it back.
   * @type {(() => void)[]} */
  #loans = [];

  /** Returns the code that gives a call its copies.
   * @param {string[]} names */
  prologue(names) {
    const shadowed = new Set([...this.#shadows.keys(), ...names.filter((name) => this.#builtIns.has(name))]);
    return [...shadowed].map((name) => `var ${name}=__ctrbox.shadow("${name}",()=>${name},(__value)=>${name}=__value);`).join("");
  }

  /** Declares a call's names, and returns the functions that its code uses.
   * @param {string[]} names */
  open(names) {
    for (const name of names) if (!Object.hasOwn(globalThis, name) && !this.#builtIns.has(name)) store(name, undefined);
    return {
      set: this.set.bind(this),
      seal: this.#seal.bind(this),
      lend: this.#lend.bind(this),
      settle: this.#settle.bind(this),
      hoist: (/** @type {string} */ name, /** @type {Function} */ declared) => this.set(name, rename(declared, name)),
      watch: (/** @type {string} */ name, /** @type {Local["get"]} */ get) => {
        if (!this.#builtIns.has(name)) this.#locals.set(name, { get });
      },
      shadow: (/** @type {string} */ name, /** @type {Local["get"]} */ get, /** @type {Local["set"]} */ set) => {
        this.#locals.set(name, { get, set });
        return this.#shadows.has(name) ? this.#shadows.get(name) : read(name);
      },
    };
  }

  /** @param {string} name
   * @param {unknown} value */
  set(name, value) {
    if (!this.#builtIns.has(name)) return store(name, value);
    this.#shadows.set(name, value);
    this.#locals.get(name)?.set?.(value);
  }

  /** Binds an import, which follows the module's own variable.
   * @param {string} name
   * @param {() => unknown} get */
  bind(name, get) {
    if (this.#builtIns.has(name) || typeof get() === "function") this.set(name, get());
    else Object.defineProperty(globalThis, name, { get, set: store.bind(null, name), enumerable: true, configurable: true });
  }

  /** Makes a variable read-only until its call ends.
   * @param {string} name */
  #seal(name) {
    if (this.#builtIns.has(name)) return;
    const value = read(name);
    const set = () => {
      throw new TypeError("Assignment to constant variable.");
    };
    Object.defineProperty(globalThis, name, { get: () => value, set, configurable: true });
    this.#sealed.add(name);
  }

  /** Has a variable follow a loop's copy of it, until the loop or the call ends.
   * @param {string} name
   * @param {Local["get"]} get
   * @param {(value: unknown) => void} assign */
  #lend(name, get, assign) {
    const isGlobal = !this.#builtIns.has(name);
    if (isGlobal) Object.defineProperty(globalThis, name, { get, configurable: true });
    this.#loans.push(() => {
      if (isGlobal) store(name, undefined);
      assign(get());
    });
  }

  #settle() {
    for (const takeBack of this.#loans.splice(0)) takeBack();
  }

  close() {
    this.#settle();
    for (const name of this.#sealed) store(name, read(name));
    const locals = this.#locals;
    this.#locals = new Map();
    this.#sealed.clear();
    for (const [name, { get }] of locals) {
      try {
        if (this.#builtIns.has(name) || !Object.is(get(), read(name))) this.set(name, get());
      } catch {
        // That var belongs to a function inside the call.
      }
    }
  }
}

module.exports = { Scope };
