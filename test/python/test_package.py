"""The package as a whole: its imports, stubs, docstrings and long calls."""

import inspect
import pathlib
import re
import subprocess
import sys

import shardwise as sw

ROOT = pathlib.Path(__file__).resolve().parents[2]


def run_alone(*arguments):
    """-S leaves out every other package."""
    return subprocess.check_output(
        [sys.executable, "-S", *arguments], env={"PYTHONPATH": str(ROOT / "python")}, text=True
    )


def test_the_example_runs_with_no_other_package():
    output = run_alone(ROOT / "examples" / "quick_start.py")
    assert output.startswith("f32[64/4, 64, 56, 56]\n") and output.endswith("1835008 bytes move\n")


def test_every_function_has_a_signature_and_a_docstring():
    functions = [value for name in sw.__all__ if inspect.isroutine(value := getattr(sw, name))]
    assert len(functions) > 60
    assert [function for function in functions if not function.__doc__ or inspect.signature(function) is None] == []
    assert (
        str(inspect.signature(sw.get_output_shape))
        == "(op, *inputs, index=0, halo=False, exchange=False, any_cut=False)"
    )
    assert inspect.signature(sw.Pool2DAttrs).parameters["dilation"].default == (1, 1)


def test_the_reference_has_every_function_and_only_real_parameters():
    reference = (ROOT / "docs" / "python.md").read_text().partition("## Reference")[2].partition("| Member of")[0]
    listed = dict(re.findall(r"`(\w+)\((.*?)\)`", reference))
    assert set(listed) == {name for name in sw.__all__ if inspect.isroutine(getattr(sw, name))}
    for name, parameters in listed.items():
        assert set(re.findall(r"\w+", parameters)) <= set(inspect.signature(getattr(sw, name)).parameters), name


def test_mypy_understands_the_stubs(tmp_path):
    program = tmp_path / "program.py"
    lines = [
        "import shardwise as sw",
        'pool = sw.Pool2DAttrs(pool_type="max", kernel=3, stride=(2, 2), padding=1, activation="relu")',
        'degree: int = sw.get_output_shape(pool, "f32[8/2, 3, 8, 8]", halo=True).dims[0].degree',
        'size: int = sw.get_output_shape(pool, sw.TensorShape([8, 3, 8, 8], "f32")).dims[0]',
        'end: int = sw.get_task(pool, "f32[8/2, 3, 8, 8]", 0).reads[0][2].end',
        'seconds: float = sw.find_plan(sw.GraphBuilder().finish(), "cluster.json").step_seconds',
        'sw.Pool2DAttrs(pool_type="max", kernel=3, stride=2, paddding=1)  # wrong',
        'sw.Pool2DAttrs(pool_type="max", kernel=3)  # wrong',
        "text: str = pool.kernel  # wrong",
        "pool.ceil_mode = True  # wrong",
    ]
    program.write_text("\n".join(lines))
    options = ["--config-file=", "--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, program, ROOT / "python" / "shardwise" / "_api.pyi"],
        env={"MYPYPATH": str(ROOT / "python")},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    errors = {":".join(line.split(":")[:2]) for line in done.stdout.splitlines() if ": error:" in line}
    assert errors == {f"program.py:{n}" for n, line in enumerate(lines, 1) if "# wrong" in line}, (
        done.stdout + done.stderr
    )


def test_ctrl_c_stops_verify_before_its_work_ends():
    # The thread that presses Ctrl-C can run only if the call releases the GIL. The work would take about a minute.
    script = """
import os, signal, threading, time
import shardwise as sw

def count_threads():
    return len(os.listdir("/proc/self/task"))

def press_when_working():
    while count_threads() < 3:
        time.sleep(0.01)
    signal.raise_signal(signal.SIGINT)
    time.sleep(1000)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=press_when_working, daemon=True).start()
try:
    sw.verify(sw.LinearAttrs(out_channels=1000, use_bias=False), "f32[1000/2, 1000]")
except KeyboardInterrupt:
    print(count_threads())
"""
    assert run_alone("-c", script) == "3\n"
