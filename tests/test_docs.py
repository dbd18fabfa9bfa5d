import doctest
import re
import runpy
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_and_print_what_they_say(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace, n_lines = {}, 0
    for example in examples(page):
        try:
            exec(compile(example, page.name, "exec"), namespace)
        except ImportError as error:
            if "saestack" in (error.name or ""):
                raise
            pytest.skip(f"needs an extra: {error}")
        printed = capsys.readouterr().out
        n_lines += printed.count("\n")
        assert not re.search(r"\bnan\b", printed)
        for promised in re.findall(r"^print\(.*\)  # (\[.*\])$", example, re.MULTILINE):
            assert as_tokens(promised) in map(as_tokens, printed.splitlines())
    made = {type(value).__module__.partition(".")[0] for value in namespace.values()}
    assert n_lines or "saestack" in made, "the page neither prints nor builds anything"


def as_tokens(text):
    return re.sub(r"\.0\b", "", text).split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(ROOT.glob("src/**/*.py")) if ">>> " in path.read_text("utf-8")],
    ids=lambda path: path.stem,
)
def test_a_modules_examples_run(path):
    module = import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed


def test_the_reference_is_up_to_date():
    pytest.importorskip("torch")
    pytest.importorskip("onnx")
    script = runpy.run_path(str(ROOT / "docs" / "api.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run python docs/api.py"
