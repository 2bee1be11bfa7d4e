// Gives each call of a session a run of node:test of its own. Node.js has one run for a process, and ignores the tests that follow its report.
"use strict";

const { setImmediate: nextTurn } = require("node:timers/promises");
const vm = require("node:vm");
const { internal, internalBinding } = require("./node-engine.js");

const HARNESS = "internal/test_runner/harness";

/** Is added to the harness, which keeps its run in a variable that nothing else can reach. */
const ACCESSORS = `return {
  current: () => globalRoot,
  forget() {
    globalRoot = undefined;
    testResources.forEach((owner, id) => owner === reporterScope || testResources.delete(id));
  },
};`;

/** @type {{current(): any, forget(): void} | undefined} */
let run;

/** Makes node:test use a copy of the harness that has the accessors. Few sessions load it, so this waits until one does. */
function separateRuns() {
  const test = internal("modules/helpers").loadBuiltinModule("fs").constructor.map.get("test");
  test.compileForInternalLoader = () => {
    delete test.compileForInternalLoader;
    const scope = { require, module: { exports: {} }, internalBinding, primordials: internal("test/binding").primordials };
    const source = internalBinding("builtins").natives[HARNESS] + ACCESSORS;
    run = vm.compileFunction(source, Object.keys(scope), { filename: "node:" + HARNESS })(...Object.values(scope));
    Object.assign(require(HARNESS), scope.module.exports);
    return test.compileForInternalLoader();
  };
}

/** @type {Engine["isTesting"]} */
const isTesting = () => Boolean(run?.current()?.subtests.some((/** @type {any} */ test) => !test.finished));

/** @type {Engine["endTests"]} */
function endTests() {
  const root = run?.current();
  if (!root) return undefined;
  run?.forget();
  // An empty event loop has already ended the run. The argument cancels the tests that are still running.
  if (process.listeners("beforeExit").includes(root.harness.teardown)) setImmediate(root.harness.teardown, true);
  return nextTurn();
}

module.exports = { endTests, isTesting, separateRuns };
