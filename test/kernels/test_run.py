"""Tests `shardwise run`, or with a launcher `shardwise-mpi`, as a user runs them.

Usage: test_run.py PROGRAM [LAUNCHER...], where the launcher's last word comes before the number of ranks.
"""

import contextlib
import json
import math
import os
import resource
import signal
import struct
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

PROGRAM, *LAUNCHER = sys.argv[1:]
PACKING = {"F32": "f", "F16": "e", "I8": "b", "I64": "q"}
SLIDING_MAX = {"type": "pool_1d", "pool_type": "max", "kernel": 3, "stride": 1, "padding": 1}

Tensor = tuple[str, list[int], Sequence[float]]
ROW: Tensor = ("F32", [1, 1, 4], [1, 2, 3, 4])


def pack_file(header: object, data: bytes) -> bytes:
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def pack_tensors(**tensors: Tensor) -> bytes:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    data = b""
    for name, (dtype, shape, values) in tensors.items():
        packed = struct.pack(f"<{len(values)}{PACKING[dtype]}", *values)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(packed)]}
        data += packed
    return pack_file(header, data)


def unpack_tensors(file: bytes) -> dict[str, Tensor]:
    start = 8 + struct.unpack_from("<Q", file)[0]
    tensors: dict[str, Tensor] = {}
    for name, entry in json.loads(file[8:start]).items():
        begin, end = entry["data_offsets"]
        values = struct.unpack(
            f"<{math.prod(entry['shape'])}{PACKING[entry['dtype']]}", file[start + begin : start + end]
        )
        tensors[name] = (entry["dtype"], entry["shape"], list(values))
    return tensors


def find_writer(process: int, folder: Path) -> int | None:
    """This process or one below it, if it has a file open for writing in the folder."""
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{process}/fd").iterdir():
            if link.readlink().parent == folder.resolve() and link.lstat().st_mode & 0o200:
                return process
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            for child in children.read_text().split():
                if writer := find_writer(int(child), folder):
                    return writer
    return None


class Base(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.out = self.folder / "out.safetensors"
        self.out.write_bytes(b"as it was")

    def call(
        self,
        op: dict[str, Any],
        shape: str,
        arguments: Sequence[str],
        ranks: int = 2,
        allowed: bool = True,
        prepare: Callable[[], None] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        command = [*LAUNCHER, str(ranks), PROGRAM] if LAUNCHER else [PROGRAM, "run"]
        inputs = [shape, shape.replace("f32", "i64")] if "unpool" in op["type"] else [shape]
        query = json.dumps({"op": op, "inputs": inputs, "halo": allowed, "exchange": allowed, "any_cut": allowed})
        return subprocess.run(
            [*command, "-", *arguments],
            input=query,
            capture_output=True,
            text=True,
            timeout=60,
            preexec_fn=prepare,
            check=False,
        )

    def give(self, file: bytes) -> list[str]:
        (self.folder / "in.safetensors").write_bytes(file)
        return ["--in", str(self.folder / "in.safetensors"), "--out", str(self.out)]

    def pool(self, op: dict[str, Any], shape: str, ranks: int, **tensors: Tensor) -> dict[str, Tensor]:
        done = self.call(op, shape, self.give(pack_tensors(**tensors)), ranks)
        self.assertEqual(done.returncode, 0, done.stderr)
        return unpack_tensors(self.out.read_bytes())

    def assert_unusable(self, done: subprocess.CompletedProcess[str], cause: str) -> None:
        self.assertEqual(done.returncode, 2, done.stderr)
        self.assertEqual(done.stderr.count(cause), 1, done.stderr)
        self.assertEqual(self.out.read_bytes(), b"as it was")
        self.assertLessEqual(set(os.listdir(self.folder)), {"in.safetensors", "out.safetensors", "query.json"})


class Running(Base):
    def test_both_passes_cross_a_halo(self) -> None:
        self.assertEqual(
            self.pool(SLIDING_MAX, "f32[1, 1, 4/2]", 2, input=ROW, output_grad=("F32", [1, 1, 4], [1, 2, 4, 8])),
            {"output": ("F32", [1, 1, 4], [2, 3, 4, 4]), "input_grad": ("F32", [1, 1, 4], [0, 1, 2, 12])},
        )

    def test_the_output_never_replaces_the_input(self) -> None:
        given = pack_tensors(input=ROW)
        self.out.write_bytes(given)
        done = self.call(SLIDING_MAX, "f32[1, 1, 4/2]", ["--in", str(self.out), "--out", str(self.out)])
        self.assertEqual((done.returncode, self.out.read_bytes()), (2, given))
        self.assertIn("would overwrite an input", done.stderr)

    def test_terms_copies_and_widening(self) -> None:
        op = {"type": "pool_1d", "pool_type": "sum", "kernel": 2, "stride": 1, "output_dtype": "f32"}
        self.assertEqual(
            self.pool(
                op,
                "f16[1, 1, 3] sum=3 copy=2",
                6,
                input=("F16", [1, 1, 3], [1, 2, 4]),
                output_grad=("F32", [1, 1, 2], [1, 2]),
            ),
            {"output": ("F32", [1, 1, 2], [3, 6]), "input_grad": ("F16", [1, 1, 3], [1, 3, 2])},
        )

    def test_tiles_land_in_their_places(self) -> None:
        op = {"type": "pool_2d", "pool_type": "sum", "kernel": 2, "stride": 1, "output_dtype": "i64"}
        rows, columns = 150, 131
        values = [index % 101 for index in range(rows * columns)]
        corners = (row * columns + column for row in range(rows - 1) for column in range(columns - 1))
        sums = [sum(values[corner + step] for step in (0, 1, columns, columns + 1)) for corner in corners]
        self.assertEqual(
            self.pool(op, f"i8[1, 1, {rows}/2, {columns}/2]", 4, input=("I8", [1, 1, rows, columns], values)),
            {"output": ("I64", [1, 1, rows - 1, columns - 1], sums)},
        )

    def test_partial_sums_are_added_up(self) -> None:
        op = {"type": "adaptive_pool_1d", "pool_type": "avg", "output_size": 1}
        self.assertEqual(
            self.pool(op, "f32[1, 1, 4/3]", 3, input=ROW, output_grad=("F32", [1, 1, 1], [8])),
            {"output": ("F32", [1, 1, 1], [2.5]), "input_grad": ("F32", [1, 1, 4], [2, 2, 2, 2])},
        )
        op["pool_type"] = "sum"
        self.assertEqual(
            self.pool(op, "i64[1, 1, 2/2]", 2, input=("I64", [1, 1, 2], [(1 << 62) + 1, -2])),
            {"output": ("I64", [1, 1, 1], [(1 << 62) - 1])},
        )

    def test_an_exchange_gives_indices_of_the_whole(self) -> None:
        op = {"type": "pool_1d", "pool_type": "max", "kernel": 4, "stride": 1, "return_indices": True}
        given: Tensor = ("F32", [1, 1, 4], [1, 7, 7, 4])
        self.assertEqual(
            self.pool(op, "f32[1, 1, 4/3] copy=2", 6, input=given, output_grad=("F32", [1, 1, 1], [8])),
            {
                "output": ("F32", [1, 1, 1], [7]),
                "indices": ("I64", [1, 1, 1], [1]),
                "input_grad": ("F32", [1, 1, 4], [0, 8, 0, 0]),
            },
        )

    def test_blocks_land_in_their_places(self) -> None:
        op = {"type": "pool_1d", "pool_type": "sum", "kernel": 2, "stride": 1}
        self.assertEqual(
            self.pool(op, "f32[1, 2*3/2, 3/2]", 4, input=("F32", [1, 6, 3], range(18))),
            {"output": ("F32", [1, 6, 2], [6 * row + 1 + 2 * column for row in range(6) for column in range(2)])},
        )

    def test_unpooling_reads_indices(self) -> None:
        op = {"type": "max_unpool_1d", "kernel": 3, "stride": 2}
        indices = [1, 4, 6, 8]
        stray = self.give(pack_tensors(input=ROW, indices=("I64", [1, 1, 4], [1, 4, 6, 0])))
        self.assert_unusable(self.call(op, "f32[1, 1, 4/2]", stray), "lies outside its window")
        self.assertEqual(
            self.pool(
                op,
                "f32[1, 1, 4/2]",
                2,
                input=ROW,
                indices=("I64", [1, 1, 4], indices),
                output_grad=("F32", [1, 1, 9], range(9)),
            ),
            {"output": ("F32", [1, 1, 9], [0, 1, 0, 0, 2, 0, 3, 0, 4]), "input_grad": ("F32", [1, 1, 4], indices)},
        )

    def test_a_refusal_is_an_answer(self) -> None:
        done = self.call(SLIDING_MAX, "f32[1, 1, 4/2]", [*self.give(pack_tensors(input=ROW)), "--json"], allowed=False)
        self.assertEqual((done.returncode, json.loads(done.stdout)["error"]["code"]), (1, "needs_halo"))
        self.assertEqual(self.out.read_bytes(), b"as it was")

    def test_a_truncated_file(self) -> None:
        self.assert_unusable(
            self.call(SLIDING_MAX, "f32[1, 1, 4/2]", self.give(pack_tensors(input=ROW)[:-1])), "truncated"
        )

    def test_a_killed_run_leaves_nothing_behind(self) -> None:
        size = 1 << 25
        query, given = self.folder / "query.json", self.folder / "in.safetensors"
        slow = {"type": "pool_1d", "pool_type": "sum", "kernel": size // 8, "stride": 1, "dilation": 3}
        query.write_text(json.dumps({"op": slow, "inputs": [f"f32[2/2, 1, {size}]"]}))
        header = pack_file({"input": {"dtype": "F32", "shape": [2, 1, size], "data_offsets": [0, 8 * size]}}, b"")
        files = self.give(header)
        os.truncate(given, len(header) + 8 * size)
        command = [*LAUNCHER, "2", PROGRAM] if LAUNCHER else [PROGRAM, "run"]
        for kind in (signal.SIGTERM, signal.SIGKILL):
            with self.subTest(kind), subprocess.Popen([*command, query, *files], stderr=subprocess.DEVNULL) as process:
                while not (writer := find_writer(process.pid, self.folder)):
                    self.assertIsNone(process.poll())
                    time.sleep(0.005)
                os.kill(writer, kind)
                self.assertNotEqual(process.wait(), 0)
                self.assertEqual(sorted(self.folder.iterdir()), [given, self.out, query])
                self.assertEqual(self.out.read_bytes(), b"as it was")

    def test_a_full_disk(self) -> None:
        arguments = [*self.give(pack_tensors(input=ROW))[:-1], "/dev/full"]
        self.assert_unusable(self.call(SLIDING_MAX, "f32[1, 1, 4/2]", arguments), "No space left on device")


@unittest.skipUnless(LAUNCHER, "needs MPI")
class Ranks(Base):
    def test_the_wrong_number_of_ranks(self) -> None:
        done = self.call(SLIDING_MAX, "f32[1, 1, 4/4]", self.give(pack_tensors(input=ROW)))
        self.assert_unusable(done, "has 4 pieces and needs a rank for each, but there are 2")

    def test_bad_usage_ends_every_rank(self) -> None:
        self.assert_unusable(self.call(SLIDING_MAX, "f32[1, 1, 4/2]", ["--in", "x"]), "--out is required")


@unittest.skipIf(LAUNCHER, "does not depend on the transport")
class InProcess(Base):
    def test_files_that_do_not_fit_the_query_or_that_lie(self) -> None:
        def lie(**fields: object) -> bytes:
            return pack_file(
                {"input": {"dtype": "F32", "shape": [1, 1, 4], "data_offsets": [0, 16]} | fields}, bytes(16)
            )

        entry = {"dtype": "F32", "shape": [1, 1, 4], "data_offsets": [0, 16]}
        for file, cause in [
            (b"", "too few"),
            (pack_tensors(input=ROW)[:20], "truncated"),
            (b"\xff" * 64, "not a safetensors file"),
            (struct.pack("<Q", 1 << 25) + bytes(1 << 25), "past the limit"),
            (struct.pack("<Q", 99999) + b"[" * 99999, "not a JSON object"),
            (pack_file({"input": 3}, b""), "expected an object"),
            (pack_tensors(input=ROW) + b"more", "byte 16 of the data belongs to no tensor"),
            (pack_file({"input": entry, "output_grad": entry}, bytes(16)), "two tensors"),
            (lie(shape=[1, 1, 5]), "does not take the 16 bytes"),
            (lie(shape=[1 << 62, 4, 1]), "does not take the 16 bytes"),
            (lie(shape=[-1, -1, 4]), "negative"),
            (lie(data_offsets=[16, 0]), "a start and an end"),
            (lie(data_offsets=[0, (1 << 63) - 1]), "the file has only 16"),
            (lie(dtype="U32"), "input is U32[1, 1, 4], but the query needs f32[1, 1, 4]"),
            (lie(shape=[1, 4, 1]), "input is F32[1, 4, 1]"),
            (pack_tensors(x=ROW), 'no tensor named "input"'),
            (pack_tensors(input=ROW, output_grad=("F32", [1], [1])), "output_grad is F32[1]"),
        ]:
            with self.subTest(cause):
                done = self.call(SLIDING_MAX, "f32[1, 1, 4]", self.give(file))
                self.assert_unusable(done, cause)
                self.assertIn("in.safetensors", done.stderr)

    def test_a_write_that_fails_midway(self) -> None:
        arguments = self.give(pack_tensors(input=("F32", [1, 1, 999], range(999))))
        done = self.call(
            SLIDING_MAX,
            "f32[1, 1, 999]",
            arguments,
            # Half the output, and enough for the small file that LLVM's OpenMP makes when it starts.
            prepare=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        )
        self.assert_unusable(done, "File too large")

    def test_bad_usage(self) -> None:
        files = self.give(pack_tensors(input=ROW))
        for arguments, cause in [
            ([], "either --in and --out, or --time"),
            ([*files, "--time"], "either --in and --out, or --time"),
            ([*files, "--threads", "99999999999"], "past the limit"),
            ([*files, "--device", "tpu"], "expected cpu or cuda"),
            (["--in", str(self.folder), *files[2:]], "regular file"),
        ]:
            with self.subTest(cause):
                self.assert_unusable(self.call(SLIDING_MAX, "f32[1, 1, 4]", arguments), cause)
        self.assert_unusable(self.call({"type": "softmax", "dim": 0}, "f32[4]", files), "type is softmax")

    def test_cuda_gives_the_result_or_says_why_not(self) -> None:
        done = self.call(SLIDING_MAX, "f32[1, 1, 4/2]", [*self.give(pack_tensors(input=ROW)), "--device", "cuda"])
        if done.returncode == 0:
            self.assertEqual(unpack_tensors(self.out.read_bytes())["output"][2], [2, 3, 4, 4])
        else:
            self.assert_unusable(done, "--device cuda: ")

    def test_timing(self) -> None:
        times = json.loads(self.call(SLIDING_MAX, "f32[1, 2, 40/2]", ["--time", "--json"]).stdout)
        self.assertGreater(min(times["forward_seconds"], times["backward_seconds"]), 0)
        self.assertIsNone(
            json.loads(self.call(SLIDING_MAX, "i8[1, 2, 40]", ["--time", "--json"]).stdout)["backward_seconds"]
        )
        unpool = {"type": "max_unpool_2d", "kernel": 3, "stride": 2, "padding": 1}
        self.assertEqual(self.call(unpool, "f32[1, 2, 9/2, 9/2]", ["--time"]).returncode, 0)
        self.assert_unusable(self.call(SLIDING_MAX, "f32[99999, 99999, 99999/2]", ["--time"]), "GiB of memory")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
