"""Runs the manual: its `sh` blocks, the `text` that follows them, its C++ excerpts and its links."""

import os
import pathlib
import re
import subprocess
import tempfile
import unittest

ROOT = pathlib.Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
ENVIRONMENT = {
    **os.environ,
    "PATH": f"{ROOT / 'build' / 'bin'}:{os.environ['PATH']}",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def find_blocks(language):
    """(page, code, the text block right after it or None)"""
    pattern = rf"^```{language}\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?"
    for page in PAGES:
        for match in re.finditer(pattern, page.read_text(), re.MULTILINE | re.DOTALL):
            yield page.name, *match.groups()


def squeeze(code):
    return " ".join(code.split())


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


class Manual(unittest.TestCase):
    def test_commands_run_and_print_what_is_shown(self):
        blocks = list(find_blocks("sh"))
        self.assertGreater(len(blocks), 10)
        self.assertEqual(blocks[0][0], "README.md")
        for page, code, shown in blocks:
            with self.subTest(page=page, code=code):
                done = subprocess.run(
                    ["bash", "-e", "-c", code], cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True
                )
                # Status 1 is a refusal, which is right only where the page shows one.
                shows_refusal = shown is not None and "refused" in shown
                self.assertEqual(done.returncode, int(shows_refusal), done.stdout + done.stderr)
                if shown is not None:
                    lines = (
                        "(?:.*\n)*" if line.strip() == "..." else re.escape(line) + "\n" for line in shown.splitlines()
                    )
                    self.assertTrue(re.fullmatch("".join(lines), done.stdout), done.stdout)

    def test_cpp_is_from_programs_that_the_tests_run(self):
        programs = [squeeze(path.read_text()) for path in ROOT.glob("examples/*.cpp")]
        blocks = list(find_blocks("cpp"))
        self.assertGreater(len(blocks), 3)
        for page, code, _ in blocks:
            with self.subTest(page=page, code=code):
                self.assertTrue(any(squeeze(code) in program for program in programs))

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
                with self.subTest(page=page.name, target=target, anchor=anchor):
                    path = page.parent / target if target else page
                    self.assertTrue(path.exists())
                    self.assertTrue(not anchor or anchor in list_anchors(path))

    def test_generated_pages_are_current(self):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([ROOT / "scripts" / "generate-docs", folder], check=True)
            for name in ("operators.md", "halo.svg"):
                fresh = pathlib.Path(folder, name).read_text()
                self.assertEqual((ROOT / "docs" / name).read_text(), fresh, "run scripts/generate-docs")

    def test_every_installed_package_is_listed(self):
        groups = ["core", "kernels", "onnx", "test", "ci"]
        packages = subprocess.check_output(
            [ROOT / "scripts" / "install-packages", "--list", *groups], text=True
        ).split()
        listed = (ROOT / "docs" / "install.md").read_text().replace("`", " ").split()
        self.assertEqual([package for package in packages if package not in listed], [])


if __name__ == "__main__":
    unittest.main()
