// Uses E2B's JavaScript SDKs, as the variables point them. It prints "ok" if all went as on E2B.
import assert from "node:assert/strict";
import { Sandbox } from "@e2b/code-interpreter";
import { Sandbox as Plain } from "e2b";

const plain = await Plain.create({ envs: { A: "1" }, metadata: { by: "javascript" }, timeoutMs: 900_000 });
const ran = await plain.commands.run("echo $A $PWD; echo żółw >&2");
assert.deepEqual([ran.stdout, ran.stderr], ["1 /home/user\n", "żółw\n"]);
await assert.rejects(plain.commands.run("exit 3"), { exitCode: 3 });
await assert.rejects(plain.commands.run("id", { user: "root" }), /no root/);

const head = await plain.commands.run("head -n 1", { background: true, stdin: true });
await plain.commands.sendStdin(head.pid, "back\n");
assert.equal((await head.wait()).stdout, "back\n");

let shown = "";
const terminal = await plain.pty.create({ rows: 30, cols: 100, onData: (data) => void (shown += Buffer.from(data)) });
await plain.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
await terminal.wait();
assert.match(shown, /30 100/);

await plain.files.makeDir("a folder");
let notice;
const noticed = new Promise((resolve) => (notice = resolve));
const watcher = await plain.files.watchDir("a folder", (event) => event.name === "it's ż.txt" && notice());
await plain.files.write([
  { path: "a folder/it's ż.txt", data: "one" },
  { path: "b", data: new Blob(["two"]) },
]);
await noticed;
await watcher.stop();
assert.equal(await plain.files.read("a folder/it's ż.txt"), "one");
assert.equal((await plain.files.getInfo("b")).size, 3);

const listed = await Plain.list({ query: { metadata: { by: "javascript" } } }).nextItems();
assert.equal(listed.map((info) => info.sandboxId).join(), plain.sandboxId);
await plain.pause();
assert.equal(await (await Plain.connect(plain.sandboxId)).files.read("b"), "two");
await plain.kill();
assert.equal(await plain.isRunning(), false);

const box = await Sandbox.create({ timeoutMs: 900_000 });
let printed = "";
const table = await box.runCode("import pandas\nprint('one')\npandas.DataFrame({'a': [1, 2]})", { onStdout: (message) => (printed += message.line) });
assert.deepEqual([printed, table.results[0].data], ["one\n", { a: [1, 2] }]);
assert.equal((await box.runCode("1 / 0")).error.name, "ZeroDivisionError");
const context = await box.createCodeContext({ language: "typescript" });
await box.runCode("const n: number = 6", { context });
assert.equal((await box.runCode("n * 7", { context })).text, "42");
await box.kill();
console.log("ok");
