"""Compiles and runs one source in __main__, and reports its value or its error."""

from __future__ import annotations

import _ast
import os
import sys

import ctrbox_wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

SOURCE = "/ctrbox/call/main.py"
WORKSPACE = "/workspace"

CO_COROUTINE = 0x80
CO_FUTURE_ANNOTATIONS = 0x1000000
INTERRUPTED = 130
RICH_METHODS = [f"_repr_{form}_" for form in ("mimebundle", "png", "jpeg", "svg", "markdown", "latex", "html")]

# Each child makes its own: the fork server's objects are frozen, and never finalized.
main_module = type(sys)("__main__")


class Call:
    """One call's source, its compiled code and its last value."""

    def __init__(self, source: bytes, filename: str, flags: int = 0) -> None:
        self.source = source
        self.filename = filename
        self.flags = flags
        self.codes: list[CodeType] = []
        self.value: object = None

    def compile(self) -> None:
        """Compile the statements. A last expression is compiled separately, to get its value."""
        flags = self.flags | _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        tree: Any = compile(self.source, self.filename, "exec", flags | _ast.PyCF_ONLY_AST, dont_inherit=True)
        last = tree.body.pop() if tree.body and type(tree.body[-1]) is _ast.Expr else None
        codes = [compile(tree, self.filename, "exec", flags, dont_inherit=True)]
        if last:
            codes.append(compile(_ast.Expression(last.value), self.filename, "eval", flags, dont_inherit=True))
        self.flags |= codes[0].co_flags & CO_FUTURE_ANNOTATIONS
        self.codes = codes

    def evaluate(self) -> None:
        """Run the code and show its value."""
        self.compile()
        if any(code.co_flags & CO_COROUTINE for code in self.codes):
            import ctrbox_await

            self.value = ctrbox_await.run(self.codes, vars(main_module))
        else:
            for code in self.codes:
                self.value = eval(code, vars(main_module))
        if self.value is not None:
            show(self.value)

    def run(self) -> int:
        """Return the exit code that the source would give as a script."""
        try:
            self.evaluate()
        except SystemExit as stop:
            return exit_code(stop.code)
        except BaseException as caught:
            error = caught
        else:
            return 0
        import ctrbox_errors

        interrupted = isinstance(error, KeyboardInterrupt)
        if not self.codes and not interrupted:
            ctrbox_wire.send("compile-failed")
        ctrbox_errors.report(error)
        del error
        return INTERRUPTED if interrupted else 1


def show(value: object) -> None:
    """Send a last value as the REPL prints it, or in a richer form if it has one."""
    try:
        if show_picture(value) or not any(hasattr(type(value), method) for method in RICH_METHODS):
            text = describe(value)
        else:
            import ctrbox_display

            text, _ = ctrbox_display.show(value)
        ctrbox_wire.send("result " + text)
        if type(value).__name__ == "coroutine":
            ctrbox_wire.note("The last value is a coroutine, and nothing awaited it. Put await before it.")
            # Python's own warning would blame the line of the driver that drops it.
            value.close()  # type: ignore[attr-defined]
    except Exception as error:
        # A script would not have printed the value, so it has not failed.
        ctrbox_wire.note(f"The last value could not be shown: {type(error).__name__}: {str(error)[:200]}")


def show_picture(value: object) -> bool:
    """Send a figure of matplotlib or an image of PIL, and say whether the value was one."""
    adapters = (sys.modules.get(name) for name in ("ctrbox_plots", "ctrbox_pictures"))
    return any(adapter and adapter.show_value(value) for adapter in adapters)


def display(*values: object, **options: Any) -> None:
    """Show values as a notebook would: pictures, tables, Markdown and pages."""
    import ctrbox_display

    ctrbox_display.display(*values, **options)


def describe(value: object) -> str:
    """Return repr(value), with room for a table's columns: pandas fits them to a terminal, and there is none."""
    pandas: Any = sys.modules.get("pandas")
    if isinstance(value, getattr(pandas, "DataFrame", ())) and pandas.get_option("display.max_columns") == 0:
        with pandas.option_context("display.max_columns", 40, "display.width", 240):
            return repr(value)
    return repr(value)


def exit_code(code: object) -> int:
    """Treat the argument of sys.exit as the interpreter does."""
    if code is None:
        return 0
    if isinstance(code, int):
        return code & 0xFF
    try:
        print(code, file=sys.stderr)
    except Exception:
        os.write(2, b"SystemExit\n")
    return 1


def read_source() -> bytes:
    """Return the call's source."""
    descriptor = os.open(SOURCE, os.O_RDONLY)
    try:
        return os.read(descriptor, os.fstat(descriptor).st_size)
    finally:
        os.close(descriptor)


def flush() -> None:
    """Flush the streams, which the program may have replaced, buffered or closed."""
    for name in ("stdout", "stderr", "__stdout__", "__stderr__"):
        try:
            getattr(sys, name).flush()
        except Exception:
            continue


def show_figures() -> None:
    """Send the figures that the call left open."""
    if plots := sys.modules.get("ctrbox_plots"):
        plots.end_call()
