"""The commands that answer queries, used as a person or another program would use them."""

import json
import os
import pathlib
import resource
import subprocess
import tempfile
import unittest
from xml.etree import ElementTree

PROGRAM = os.environ["SHARDWISE"]
# A sanitizer reserves terabytes of address space.
IS_SANITIZED = bool(os.environ.get("SHARDWISE_SANITIZE"))

POOL = {"type": "pool_2d", "pool_type": "max", "kernel": 3, "stride": 2, "padding": 1}
BY_BATCH = {"op": POOL, "inputs": ["f32[8/2, 3, 16, 16]"]}
BY_ROWS = {"op": POOL, "inputs": ["f32[8, 3, 16/2, 16]"]}
WITH_HALO = {**BY_ROWS, "halo": True}
SOFTMAX = {"op": {"type": "softmax", "dim": 1}, "inputs": ["f32[5/2, 12/3]"]}
WITH_EXCHANGE = {**SOFTMAX, "exchange": True}


def relu(shape):
    return {"op": {"type": "element_unary", "function": "relu"}, "inputs": [shape], "any_cut": True}


def run(*arguments, text="", limits=(), stdout=subprocess.PIPE, stdin=None):
    def apply_limits():
        for kind, value in limits:
            resource.setrlimit(kind, (value, value))

    source = {"stdin": stdin} if stdin else {"input": text if isinstance(text, bytes) else text.encode()}
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(
        command, **source, stdout=stdout, stderr=subprocess.PIPE, preexec_fn=apply_limits, timeout=120
    )


def answers(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def outcomes(done):
    return [answer.get("error", {}).get("code", "accepted") for answer in answers(done)]


def lines(*queries):
    return "".join((query if isinstance(query, str) else json.dumps(query)) + "\n" for query in queries)


def memory_cap(megabytes):
    return [] if IS_SANITIZED else [(resource.RLIMIT_AS, megabytes << 20)]


class Answers(unittest.TestCase):
    def test_exit_status_tells_accepted_from_refused(self):
        self.assertEqual(run("infer", "-", text=lines(BY_BATCH, WITH_HALO)).returncode, 0)
        done = run("infer", "-", text=lines(BY_ROWS, BY_BATCH))
        self.assertEqual((done.returncode, done.stderr), (1, b""))
        self.assertIn(b"needs a halo", done.stdout)

    def test_halo(self):
        [answer] = answers(run("infer", "-", "--json", "--tasks", text=lines(WITH_HALO)))
        pieces = [{"owns": [0, 8], "needs": [0, 8]}, {"owns": [8, 16], "needs": [7, 16]}]
        self.assertEqual(answer["halo"], [{"dim": 2, "pieces": pieces}])
        self.assertEqual(answer["halo_bytes"], 8 * 3 * 16 * 4)
        self.assertEqual(answer["tasks"][1]["op"]["padding"], [[0, 0], [1, 1]])

    def test_exchanges(self):
        refused, answer, plain = answers(
            run("infer", "-", "--json", "--tasks", text=lines(SOFTMAX, WITH_EXCHANGE, BY_BATCH))
        )
        self.assertEqual(refused["error"]["code"], "cannot_shard")
        # A maximum and a sum in f32 for each row, of which the first piece has three and the second two.
        self.assertEqual(answer["exchange_bytes"], 3 * 8)
        self.assertEqual(
            [(each["combination"], each["group_size"]) for each in answer["exchanges"]], [("log_sum_exp", 3)]
        )
        groups = [
            [(each["group"], each["member"], each["bytes"]) for each in task["exchanges"]] for task in answer["tasks"]
        ]
        self.assertEqual(
            groups, [[(first, member, rows * 8)] for first, rows in ((0, 3), (3, 2)) for member in range(3)]
        )
        for direction in ("forward", "backward"):
            self.assertEqual(
                [phase["kind"] for phase in answer["tasks"][4]["phases"][direction]], ["reduce", "combine", "finish"]
            )
        self.assertEqual(
            (sorted(plain), sorted(plain["tasks"][0])), (["outputs", "tasks"], ["inputs", "op", "outputs", "reads"])
        )
        self.assertIn(b"each exchanges up to 24 B", run("infer", "-", text=lines(WITH_EXCHANGE)).stdout)

    def test_empty_pieces_and_blocks(self):
        empty, blocks = answers(
            run("infer", "-", "--json", "--tasks", text=lines(relu("f32[9/4]"), relu("f32[2*4/2]")))
        )
        self.assertEqual([task["idle"] for task in empty["tasks"]], [False, False, False, True])
        self.assertEqual(blocks["tasks"][1]["outputs"][0]["box"], [[[2, 4], [6, 8]]])
        text = run("infer", "-", text=lines(relu("f32[2000/64, 2*4/2]"))).stdout
        self.assertRegex(text, rb"piece 62 +\[1984, 2000\)\n +piece 63 +nothing")
        self.assertIn(b"[2, 4) + [6, 8)", text)

    def test_options_name_what_each_needs(self):
        query = {"op": SOFTMAX["op"], "inputs": ["f32[3, 12]"]}
        [listed] = answers(run("options", "-", "--devices", 4, "--json", "--exchange", "--any-cut", text=lines(query)))
        needs = {(option["exchange"], option["any_cut"]) for option in listed["options"]}
        self.assertEqual(needs, {(False, False), (True, False), (False, True)})
        for option in listed["options"]:
            asked = {"op": query["op"], **{key: option[key] for key in ("inputs", "halo", "exchange", "any_cut")}}
            self.assertEqual(answers(run("infer", "-", "--json", text=lines(asked)))[0]["outputs"], option["outputs"])

    def test_options_on_many_devices_are_counted_filtered_and_limited(self):
        op = {"type": "multi_head_attention", "embed_dim": 4096, "num_heads": 32, "use_bias": True}
        query = lines({"op": op, "inputs": ["bf16[4096, 512, 4096]"] * 3})
        asked = ("options", "-", "--devices", 65536, "--json")
        [filtered] = answers(run(*asked, "--only", "batch heads", text=query))
        self.assertEqual([way["split"] for way in filtered["options"]], ["batch/4096 heads/16", "batch/2048 heads/32"])
        [first] = answers(run(*asked, "--limit", 1, text=query))
        self.assertEqual(first["options"], filtered["options"][:1])
        self.assertGreater(first["count"], 10**6)
        misspelt = run(*asked, "--only", "head", text=query)
        self.assertEqual((misspelt.returncode, outcomes(misspelt)), (2, ["unreadable_query"]))
        self.assertIn(b"(batch, heads, queries,", misspelt.stderr)

    def test_weights_appear_only_when_derived(self):
        op = {"type": "linear", "out_channels": 4, "use_bias": False}
        queries = lines({"op": op, "inputs": ["f32[2, 6] copy=2"]}, {"op": op, "inputs": ["f32[2, 6]", "f32[4, 6]"]})
        derived, given = answers(run("infer", "-", "--json", text=queries))
        self.assertEqual(derived["weights"][0]["shard_degrees"], [2, 1])
        self.assertNotIn("weights", given)

    def test_every_option_is_a_query_that_infer_accepts(self):
        [answer] = answers(run("options", "-", "--devices", 4, "--json", text=lines(WITH_HALO)))
        options = answer["options"]
        queries = [{"op": POOL, "inputs": option["inputs"], "halo": option["halo"]} for option in options]
        again = answers(run("infer", "-", "--json", text=lines(*queries)))
        self.assertEqual(len(options), 14)
        self.assertEqual([each["outputs"] for each in again], [option["outputs"] for option in options])

    def test_a_program_can_converse_over_a_pipe(self):
        with subprocess.Popen(
            [PROGRAM, "infer", "-", "--json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as child:
            for query, key in ((BY_BATCH, "outputs"), (BY_ROWS, "error")):
                child.stdin.write(lines(query).encode())
                child.stdin.flush()
                self.assertIn(key, json.loads(child.stdout.readline()))


class Files(unittest.TestCase):
    def test_forms_that_people_save(self):
        queries = [BY_BATCH, BY_ROWS, WITH_HALO]
        clean = run("infer", "-", "--json", text=lines(*queries))
        pretty = "\n\n".join(json.dumps(query, indent=2) for query in queries)
        forms = {
            "a list": json.dumps(queries),
            "an indented list": json.dumps(queries, indent=4),
            "a list without indentation": json.dumps(queries, indent=0),
            "pretty-printed, one after another": pretty,
            "back to back": "".join(map(json.dumps, queries)),
            "CRLF": pretty.replace("\n", "\r\n"),
            "a byte-order mark": "\ufeff" + json.dumps(queries),
            "files with marks, joined": "".join("\ufeff" + lines(query) for query in queries),
            "whole numbers with a point": lines(*queries).replace('"kernel": 3', '"kernel": 3.0'),
        }
        for name, text in forms.items():
            with self.subTest(name):
                done = run("infer", "-", "--json", text=text)
                self.assertEqual((done.returncode, done.stdout, done.stderr), (1, clean.stdout, b""))

    def test_one_bad_query_loses_no_other_answer(self):
        good = json.dumps(BY_BATCH)
        cut_short = [good[:end] for end in range(1, len(good))]
        for bad in [*cut_short, "nonsense", '"text"', good.replace("kernel", "kernal"), good.replace("]}", "],}")]:
            with self.subTest(bad):
                done = run("infer", "-", "--json", text=lines(good, bad, BY_ROWS, good))
                self.assertEqual(outcomes(done), ["accepted", "unreadable_query", "needs_halo", "accepted"])
                self.assertEqual(done.returncode, 2)
                self.assertTrue(done.stderr.startswith(b"shardwise: standard input: line 2"), done.stderr)

    def test_a_query_may_open_with_any_of_its_keys(self):
        following = json.dumps({"any_cut": True, **BY_BATCH})
        done = run("infer", "-", "--json", text=lines(json.dumps(BY_BATCH)[:-1], following))
        self.assertEqual(outcomes(done), ["unreadable_query", "accepted"])

    def test_one_bad_entry_of_a_list_loses_no_other_answer(self):
        done = run("infer", "-", "--json", text=json.dumps([BY_BATCH, 7, [], {"op": POOL}, BY_BATCH]))
        self.assertEqual(outcomes(done), ["accepted", *["unreadable_query"] * 3, "accepted"])

    def test_unusable_input_names_its_cause(self):
        good = json.dumps(BY_BATCH)
        causes = {
            b"no query": " \n",
            b"trailing comma": f"[{good},\n]",
            b"not closed": f"[{good}",
            b"comma is missing": f"[{good} {good}]",
            b"stray ','": f"{good},\n{good}",
            b"UTF-8": good.encode("utf-16"),
        }
        for cause, text in causes.items():
            with self.subTest(cause):
                done = run("infer", "-", text=text)
                self.assertEqual(done.returncode, 2)
                self.assertIn(cause, done.stderr)

    def test_unusable_arguments(self):
        for arguments in (
            ["infer", "absent.json"],
            ["infer", "."],
            ["infer"],
            ["nonsense"],
            [],
            ["options", "-"],
            ["options", "-", "--devices", "0"],
            ["options", "-", "--devices", "2.5"],
        ):
            with self.subTest(arguments):
                done = run(*arguments)
                self.assertEqual((done.returncode, done.stdout), (2, b""))
                self.assertTrue(done.stderr)

    def test_help_and_version(self):
        self.assertIn(b"Example:", run("infer", "--help").stdout)
        self.assertRegex(run("--version").stdout, rb"^shardwise \d+\.\d+\.\d+\n$")


class Output(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.picture = pathlib.Path(folder.name, "halo.svg")

    def test_the_picture_has_each_piece_and_keeps_a_name_as_text(self):
        name = "<script>&\"'</script>"
        run("infer", "-", "--svg", self.picture, text=lines({**WITH_HALO, "name": name}))
        elements = list(ElementTree.parse(self.picture).iter())
        self.assertEqual([each.get("class") for each in elements if each.get("class")], ["piece", "halo", "piece"])
        self.assertIn(name, [each.text for each in elements])

    def test_the_picture_shows_exchanges_empty_pieces_and_blocks(self):
        for query, classes in [
            (WITH_EXCHANGE, ["piece"] * 6 + ["exchange"]),
            (relu("f32[9/4]"), ["piece"] * 3 + ["empty", "whole"] + ["run"] * 3),
            (relu("f32[3*4/2]"), ["piece"] * 2 + ["whole"] + ["run"] * 6),
        ]:
            run("infer", "-", "--svg", self.picture, text=lines(query))
            self.assertEqual(
                [each.get("class") for each in ElementTree.parse(self.picture).iter() if each.get("class")], classes
            )

    def test_a_name_cannot_steer_the_terminal(self):
        self.assertNotIn(b"\x1b", run("infer", "-", text=lines({**BY_BATCH, "name": "\x1b[2J"})).stdout)

    def test_the_picture_never_replaces_the_queries(self):
        self.picture.write_text(lines(BY_BATCH))
        soft, hard = self.picture.with_name("soft"), self.picture.with_name("hard")
        soft.symlink_to(self.picture.name)
        hard.hardlink_to(self.picture)
        for source in (self.picture, soft, hard, "-", "/dev/stdin"):
            for target in (self.picture, soft, hard, "/dev/stdin"):
                with self.subTest(source=source, target=target), self.picture.open() as stdin:
                    done = run("infer", source, "--svg", target, stdin=stdin)
                    self.assertIn(b"would overwrite an input", done.stderr)
                    self.assertEqual((done.returncode, self.picture.read_text()), (2, lines(BY_BATCH)))

    def test_standard_output_is_neither_read_nor_replaced(self):
        self.picture.write_text(lines(BY_BATCH))
        for arguments, cause in [
            ([self.picture], b"written into an input"),
            (["-", "--svg", self.picture], b"would overwrite the answer"),
            (["-", "--svg", "/dev/stdout"], b"would overwrite the answer"),
        ]:
            with self.subTest(arguments), self.picture.open("a") as stdout:
                done = run("infer", *arguments, text=lines(BY_BATCH), stdout=stdout)
                self.assertIn(cause, done.stderr)
                self.assertEqual((done.returncode, self.picture.read_text()), (2, lines(BY_BATCH)))

    def test_a_link_stays_a_link_and_a_file_keeps_its_mode(self):
        link = self.picture.with_name("link")
        link.symlink_to(self.picture.name)
        run("infer", "-", "--svg", link, text=lines(BY_BATCH))
        self.picture.chmod(0o660)
        run("infer", "-", "--svg", link, text=lines(WITH_HALO))
        self.assertEqual((link.is_symlink(), self.picture.stat().st_mode & 0o777), (True, 0o660))
        self.assertIn('class="halo"', self.picture.read_text())
        self.assertEqual(sorted(self.picture.parent.iterdir()), [self.picture, link])

    def test_a_loop_of_links_is_an_error(self):
        self.picture.symlink_to(self.picture.name)
        self.assertIn(b"symbolic links", run("infer", "-", "--svg", self.picture, text=lines(BY_BATCH)).stderr)

    def test_a_full_disk_leaves_the_old_file(self):
        self.picture.write_text("old")
        done = run("infer", "-", "--svg", self.picture, text=lines(WITH_HALO), limits=[(resource.RLIMIT_FSIZE, 100)])
        self.assertEqual(done.returncode, 2)
        self.assertEqual((self.picture.read_text(), os.listdir(self.picture.parent)), ("old", ["halo.svg"]))

    def test_output_that_cannot_be_written_is_an_error(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open("/dev/full", "wb") as full, open(writer, "wb") as closed:
            for target in (full, closed):
                done = run("infer", "-", text=lines(BY_BATCH), stdout=target)
                self.assertEqual(done.returncode, 2)
                self.assertIn(b"cannot write to standard output", done.stderr)


class Limits(unittest.TestCase):
    def test_a_stream_needs_less_memory_than_its_size(self):
        count = 100 if IS_SANITIZED else 3000
        text = json.dumps([{**BY_BATCH, "name": "n" * 50_000}] * count)
        done = run("infer", "-", "--json", text=text, limits=memory_cap(100))
        self.assertEqual(outcomes(done), ["accepted"] * count)

    def test_an_oversized_query_is_passed_over(self):
        text = lines({**BY_BATCH, "name": "n" * 20_000_000}, "[" * 200 + "]" * 200, BY_BATCH)
        done = run("infer", "-", "--json", text=text, limits=memory_cap(200))
        self.assertEqual(outcomes(done), ["unreadable_query", "unreadable_query", "accepted"])
        self.assertIn(b"past the limit of 16 MiB", done.stderr)
        self.assertIn(b"nesting is past the limit of 64", done.stderr)

    def test_huge_numbers_are_refused_under_a_cap(self):
        fine = {"op": {**POOL, "stride": 1}, "inputs": [f"f32[1, 1, {2**40}/{2**31}, 8]"], "halo": True}
        wide = {
            "op": {**POOL, "kernel": 2**40 + 1, "padding": 2**39},
            "inputs": ["f32[1, 1, 2000/1000, 8]"],
            "halo": True,
        }
        deep = {"op": {"type": "noop"}, "inputs": [{"dims": [1] * 9, "dtype": "f32"}]}
        limits = [*memory_cap(400), (resource.RLIMIT_CPU, 60)]
        done = run("infer", "-", "--json", text=lines(fine, wide, deep), limits=limits)
        self.assertEqual(outcomes(done), ["too_large"] * 3)
        done = run("options", "-", "--json", "--devices", 2**40, text=lines(BY_BATCH), limits=limits)
        self.assertEqual(outcomes(done), ["too_large"])


if __name__ == "__main__":
    unittest.main()
