"""Write docs/api.md from the docstrings of the public names."""

import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

PACKAGES = ["saestack", "saestack.data", "saestack.plots", "saestack.export"]
RESULTS = [
    "saestack.data.scaling.Scaling",
    "saestack.data.inputs.Inputs",
    "saestack.network.network.Network",
    "saestack.network.committee.Committee",
    "saestack.estimators.evaluation.Evaluation",
    "saestack.training.diagnostics.Diagnostics",
    "saestack.estimators.sparse.ObjectiveValue",
    "saestack.training.trainer.Stage",
    "saestack.estimators.diagnostics.CollapseWarning",
]
PAGE = Path(__file__).with_name("api.md")


def call(name, function):
    signature = inspect.signature(function)
    parameters = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    text = str(inspect.Signature(parameters)).replace("<factory>", "...")
    return name + re.sub(r"<class '([\w.]+)'>", r"\1", text)


def entries(text):
    """A numpydoc section's `name : type` entries, as a list."""
    for entry in re.split(r"\n(?=\S)", text.strip()):
        head, _, body = entry.partition("\n")
        name, _, kind = head.partition(" : ")
        yield f"- `{name}`" + f" ({kind})" * bool(kind) + f": {' '.join(body.split())}" * bool(body)


def markdown(docstring):
    summary, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, text in zip(rest[::2], rest[1::2], strict=True):
        if ">>>" in text:
            body = f"```pycon\n{text.strip()}\n```"
        else:
            body = text.strip() if title == "Notes" else "\n".join(entries(text))
        parts += [f"**{title}**", body]
    return re.sub(r"(?<!`)``(?!`)", "`", "\n\n".join(parts))


def methods(cls):
    for name, member in inspect.getmembers(cls, inspect.isroutine):
        is_ours = str(getattr(member, "__module__", "")).startswith("saestack")
        if not name.startswith("_") and is_ours and inspect.getdoc(member):
            text = markdown(inspect.getdoc(member))
            yield f"- `{call(name, member)}`\n\n{textwrap.indent(text, '  ')}"


def section(name, value):
    parts = [f"### {name}"]
    if not (inspect.isclass(value) and issubclass(value, Exception)):
        signature = textwrap.fill(call(name, value), 96, subsequent_indent="    ")
        parts.append(f"```text\n{signature}\n```")
    parts.append(markdown(inspect.getdoc(value)))
    if inspect.isclass(value) and (listed := list(methods(value))):
        parts += ["**Methods**", *listed]
    return "\n\n".join(parts)


def page():
    parts = ["# API reference", "Written from the docstrings by `python docs/api.py`."]
    for package in map(import_module, PACKAGES):
        parts.append(f"## {package.__name__}")
        names = [name for name in package.__all__ if callable(getattr(package, name))]
        links = ", ".join(f"[{name}](#{name.lower()})" for name in names)
        parts.append(textwrap.fill(links, 100))
        parts += [section(name, getattr(package, name)) for name in names]
    parts.append("## What fitting gives")
    for module, name in (path.rsplit(".", 1) for path in RESULTS):
        parts.append(section(name, getattr(import_module(module), name)))
    parts.append("## saestack.errors")
    for name, value in vars(import_module("saestack.errors")).items():
        if inspect.isclass(value) and issubclass(value, Exception):
            parts.append(section(name, value))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
