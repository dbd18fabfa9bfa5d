"""Run benchmark suites and print Markdown tables. SAESTACK_DATA names the folder of data sets."""

import argparse
import ast
import os
import platform
import subprocess
import sys
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

# These can hold OpenBLAS to older kernels than a rival's library uses.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def kernels():
    """Each BLAS that is loaded, and the processor that its kernels are for."""
    found = [each for each in threadpool_info() if each["user_api"] == "blas"]
    names = {f"{each['internal_api']} ({each.get('architecture', 'any')})" for each in found}
    return ", ".join(sorted(names)) or "unknown"


def suites():
    """Each module here that defines `main`, with its summary. None is imported."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        module = ast.parse(path.read_text(encoding="utf-8"))
        if any(isinstance(node, ast.FunctionDef) and node.name == "main" for node in module.body):
            found[path.stem] = ast.get_docstring(module).splitlines()[0]
    return found


def run():
    summaries = suites()
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"  {name:13} {summary}" for name, summary in summaries.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="the suites to run (default: all)")
    parser.add_argument("--quick", action="store_true", help="small inputs, to see that it runs")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in summaries]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(summaries)}")

    if len(args.names) != 1 or any(name in os.environ for name in HANDICAPS):
        # A process each, so that no suite inherits another's threads or memory.
        env = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
        command = [sys.executable, "-m", "benchmarks", *["--quick"] * args.quick]
        names = args.names or summaries
        failed = [name for name in names if subprocess.run([*command, name], env=env).returncode]
        sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)

    (name,), began = args.names, time.perf_counter()
    print(f"## {name}\n\n{summaries[name]}\n", flush=True)
    if args.quick:
        print("Quick run on small inputs: its figures mean little.\n", flush=True)
    import_module(f"benchmarks.{name}").main(args.quick)
    libraries = ", ".join(f"{each} {version(each)}" for each in ("numpy", "scikit-learn"))
    print(
        f"Ran in {time.perf_counter() - began:.0f} s on {os.cpu_count()} {platform.machine()} "
        f"cores, with Python {platform.python_version()}, {libraries}. BLAS: {kernels()}.\n"
    )


if __name__ == "__main__":
    run()
