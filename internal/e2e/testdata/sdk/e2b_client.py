"""Uses E2B's Python SDKs, as the variables point them. It prints "ok" if all went as on E2B."""

import base64
import contextlib
import time
import urllib.request

import e2b
from e2b_code_interpreter import Sandbox


@contextlib.contextmanager
def refused(kind, phrase):
    try:
        yield
    except kind as error:
        said = str(error)
    else:
        said = "no error"
    assert phrase in said, said


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def commands(box):
    ran = box.commands.run("echo $A $B $PWD ~; echo żółw >&2", envs={"B": "it's"})
    assert (ran.stdout, ran.stderr) == ("1 it's /home/user /home/user\n", "żółw\n"), ran
    assert box.commands.run("for t in python3 node bun go cargo; do command -v $t; done | wc -l").stdout == "5\n"
    with refused(e2b.CommandExitException, "code 3"):
        box.commands.run("exit 3")
    with refused(e2b.CommandExitException, "network.registries"):
        box.commands.run("pip install a")
    with refused(e2b.TimeoutException, ""):
        box.commands.run("sleep 600", timeout=0.3)
    eventually(lambda: not box.commands.list())

    cat = box.commands.run("cat", background=True, stdin=True)
    assert [process.pid for process in box.commands.list()] == [cat.pid]
    box.commands.send_stdin(cat.pid, "back")
    box.commands.close_stdin(cat.pid)
    assert cat.wait().stdout == "back"
    for sleeper in [box.commands.run("sleep 600", background=True) for _ in range(12)]:
        assert box.commands.kill(sleeper.pid)
        assert not box.commands.kill(sleeper.pid)

    terminal, shown = box.pty.create(e2b.PtySize(rows=24, cols=80)), []
    box.pty.resize(terminal.pid, e2b.PtySize(rows=30, cols=100))
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    terminal.wait(on_pty=shown.append)
    assert b"30 100" in b"".join(shown), shown


def files(box):
    name, content = "a folder/it's $(ż) 100%.bin", bytes(range(256)) * 8000
    box.files.make_dir("a folder")
    watcher = box.files.watch_dir("a folder")
    box.files.write(name, content)
    assert box.files.read(name, format="bytes") == content
    assert [(entry.path, entry.size) for entry in box.files.list("a folder")] == [("/home/user/" + name, len(content))]
    eventually(lambda: any(event.name.endswith(".bin") for event in watcher.get_new_events()))
    box.files.rename(name, "moved/b")
    with urllib.request.urlopen(box.download_url("moved/b", use_signature_expiration=60)) as answer:
        assert answer.read() == content
    box.files.remove("moved")
    with refused(e2b.NotFoundException, "moved/b"):
        box.files.read("moved/b")


def interpreter(box):
    lines = []
    ran = box.run_code("x = 41\nprint('one')\n!echo two\nx + 1", on_stdout=lambda message: lines.append(message.line))
    assert (ran.text, "".join(lines)) == ("42", "one\ntwo\n"), ran
    error = box.run_code("1 / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero"), error
    assert box.run_code("from IPython.display import HTML\ndisplay(HTML('<b>x</b>'))").results[0].html == "<b>x</b>"
    chart = box.run_code("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()").results[0]
    assert base64.b64decode(chart.png).startswith(b"\x89PNG")
    with refused(e2b.TimeoutException, ""):
        box.run_code("while True: pass", timeout=0.5)
    assert box.run_code("x").text == "41"

    other = box.create_code_context(cwd="/tmp")
    assert box.run_code("x", context=other).error.name == "NameError"
    assert box.run_code("import os; y = 1; os.getcwd()", context=other).text == "/tmp"
    box.restart_code_context(other)
    assert box.run_code("y", context=other).error.name == "NameError"
    box.run_code("let n = 6", language="javascript")
    assert box.run_code("n * 7", language="javascript").text == "42"


def lifetime(box):
    mine = e2b.SandboxQuery(metadata={"by": "python & co"})
    assert [info.sandbox_id for info in Sandbox.list(query=mine).next_items()] == [box.sandbox_id]
    assert box.get_metrics()[0].mem_used > 0
    box.files.write("kept", "first")
    box.pause()
    assert not box.is_running()
    assert Sandbox.connect(box.sandbox_id).run_code("x").text == "41"

    snapshot = box.create_snapshot()
    box.files.write("kept", "second")
    with Sandbox.create(snapshot.snapshot_id) as copy:
        assert copy.commands.run("cat kept; echo $A").stdout == "first1\n"
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    box.set_timeout(1)
    eventually(lambda: not box.is_running())


def refusals(box):
    with refused(e2b.SandboxException, "no root"):
        box.commands.run("id", user="root")
    with refused(e2b.SandboxException, "open internet"):
        Sandbox.create(allow_internet_access=True)
    with refused(e2b.SandboxException, "code-interpreter-v1"):
        Sandbox.create("no-such-template")
    with refused(Exception, "does not support"):
        e2b.Volume.create("v")
    with refused(Exception, "building templates"):
        e2b.Template.build(e2b.Template().from_base_image(), "t")


with Sandbox.create(envs={"A": "1"}, metadata={"by": "python & co"}, timeout=900) as sandbox:
    for part in (commands, files, interpreter, refusals, lifetime):
        part(sandbox)
print("ok")
