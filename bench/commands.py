"""Times whole commands, each beside a baseline: python3 bench/commands.py [PROGRAM] [--only WORD]

A time is the least processor time of a few runs. The baseline of a stream of queries is Python's `json` parsing and
printing the same queries. That of a long answer is the same for the answer. That of the rest is starting the program.
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
REPETITIONS = 3
POOL = {"type": "pool_2d", "pool_type": "max", "kernel": 3, "stride": 2, "padding": 1}
ATTENTION = {"type": "multi_head_attention", "embed_dim": 4096, "num_heads": 32, "use_bias": True}


class Case(NamedTuple):
    name: str
    arguments: list[Any]
    baseline: str = "start"  # or "queries", or "answer"


def list_cases(program: Path, folder: Path) -> list[Case]:
    def write(name: str, queries: list[Any]) -> Path:
        (folder / name).write_text("".join(json.dumps(query) + "\n" for query in queries))
        return folder / name

    def stream(name: str, queries: list[Any]) -> Case:
        path = write(name, queries * (20_000 // len(queries)))
        return Case(f"infer, a stream of {name}", ["infer", path, "--json"], "queries")

    examples = ROOT / "examples"
    by_rows = {"op": POOL, "inputs": ["f32[64, 64, 112/2, 112]"]}
    tiles = write("tiles", [{"op": POOL, "inputs": ["f32[64/64, 64, 448/8, 448/8]"], "halo": True}])
    image = write("image", [{"op": POOL, "inputs": ["f32[8/2, 16, 112/2, 112]"], "halo": True}])
    attention = write("attention", [{"op": ATTENTION, "inputs": ["bf16[1024, 4096, 4096]"] * 3}])
    cnn = [examples / "cnn.onnx", "--dim", "batch=64", "--dim", "height=224", "--dim", "width=224"]
    transformer = [examples / "transformer.onnx", "--dim", "batch=16"]
    plans: dict[str, list[Any]] = {
        "a CNN": ["plan", *cnn, "--cluster", examples / "8_gpus.json", "--json"],
        "a transformer": ["plan", *transformer, "--cluster", examples / "16_gpus.json", "--json"],
    }
    for name, arguments in plans.items():
        (folder / name).write_bytes(subprocess.run([program, *arguments], capture_output=True).stdout)
    return [
        Case("infer, three pools", ["infer", examples / "resnet50_pool.json"]),
        stream("pools", [{"op": POOL, "inputs": ["f32[64/4, 64, 112, 112]"]}]),
        stream("refusals", [by_rows]),
        stream("halos", [by_rows | {"halo": True}]),
        stream("every operator", json.loads((examples / "operators.json").read_text())),
        Case("infer, 4,096 tasks and their halos", ["infer", tiles, "--tasks", "--json"], "answer"),
        Case("options, a pool on 4 devices", ["options", examples / "resnet50_halo.json", "--devices", "4"]),
        Case("options, all of attention on 64", ["options", attention, "--devices", "64", "--json"], "answer"),
        Case("options, a table of attention on 65,536", ["options", attention, "--devices", "65536"]),
        Case("options, filtered on 65,536", ["options", attention, "--devices", "65536", "--only", "batch heads copy"]),
        Case("verify, a transformer block", ["verify", examples / "transformer_block.json"]),
        Case("verify, a pool of 1.6 million elements", ["verify", image]),
        Case("shapes, a CNN", ["shapes", *cnn]),
        Case("shapes, a transformer", ["shapes", *transformer]),
        *(Case(f"plan, {name}", arguments) for name, arguments in plans.items()),
        *(Case(f"check, {name}", ["check", folder / name]) for name in plans),
        Case("lower, for one target", ["lower", examples / "resnet_stem.json", "--target", "tosa"]),
        Case("lower, 4,096 tasks for every target", ["lower", tiles]),
        Case("run, a small pool", ["run", examples / "small_pool.json", "--time", "--threads", "1"]),
        Case("run, a pool of 1.6 million elements", ["run", image, "--time", "--threads", "1"]),
    ]


def time_command(command: list[Any], answer: Path) -> float:
    def get_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = get_seconds()
    with answer.open("wb") as output:
        status = subprocess.run(command, stdout=output).returncode
    if status not in (0, 1):  # 1 is a refusal, which is an answer
        raise SystemExit(f"{' '.join(map(str, command))} ended with status {status}")
    return get_seconds() - before


def time_json(path: Path) -> float:
    before = time.process_time()
    with path.open() as lines, open(os.devnull, "w") as output:
        for line in lines:
            print(json.dumps(json.loads(line)), file=output)
    return time.process_time() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", type=Path, default=ROOT / "build/bin/shardwise")
    parser.add_argument("--only", default="", help="the cases whose name has this")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder) / "answer"
        for case in list_cases(given.program, Path(folder)):
            if given.only not in case.name:
                continue
            ours, baselines = [], []
            for _ in range(REPETITIONS):
                ours.append(time_command([given.program, *case.arguments], answer))
                if case.baseline == "start":
                    baselines.append(time_command([given.program, "--version"], answer))
                else:
                    baselines.append(time_json(answer if case.baseline == "answer" else case.arguments[1]))
            ratio = min(ours) / min(baselines)
            print(f"{case.name:44}{min(ours) * 1e3:9.1f} ms{ratio:9.2f} times the {case.baseline}", flush=True)


if __name__ == "__main__":
    main()
