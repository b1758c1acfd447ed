"""`fabricscope job diagnose`, as it is run from a shell, on captures of real jobs."""

import json
import shutil
from pathlib import Path
from typing import Any

from .poller import sample
from .programs import ProgramTest


def _capture(name: str) -> Path:
    return sample(name, "jobs")


class JobDiagnose(ProgramTest):
    def diagnose(self, *paths: Path) -> dict[str, Any]:
        done = self.run_program("fabricscope", "job", "diagnose", *map(str, paths), "--json")
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        found: dict[str, Any] = json.loads(done.stdout)
        self.assertEqual(found["network"], "unknown")
        return found

    def assert_found(self, name: str, verdict: str, ranks: list[int]) -> dict[str, Any]:
        found = self.diagnose(_capture(name))
        self.assertEqual((found["verdict"], found["culprit_ranks"]), (verdict, ranks), found)
        return found

    def test_hangs_are_followed_to_every_rank_at_their_root(self) -> None:
        self.assertIsNone(
            self.assert_found("flight-recorder/gpu_error_1st", "hang", [12, 14])["slowdown"])
        self.assert_found("flight-recorder/lock_gil_1st", "hang", [9, 14])

    def test_a_missing_dump_and_unrelated_files_leave_the_diagnosis_standing(self) -> None:
        folder = self.directory / "dumps"
        shutil.copytree(_capture("flight-recorder/gpu_error_1st"), folder,
                        ignore=shutil.ignore_patterns("_dump_12"), copy_function=shutil.copyfile)
        folder.chmod(0o700)
        (folder / "notes.txt").write_text("restarted twice\n")
        found = self.diagnose(folder)
        self.assertEqual((found["verdict"], found["culprit_ranks"]), ("hang", [12, 14]), found)
        self.assertIn("15 of 16", found["findings"][0]["coverage"])
        self.assertEqual([it["path"] for it in found["skipped"]], [str(folder / "notes.txt")])

    def test_a_slow_rank_is_told_from_a_heavy_stage(self) -> None:
        found = self.assert_found("straggler-bytedance/trace-AR.csv.gz", "straggler", [0])
        self.assertAlmostEqual(found["slowdown"], 1.973, delta=0.197)
        self.assert_found("straggler-bytedance/trace-ST.csv.gz", "workload_imbalance", [])

    def test_pairwise_tests_name_a_bad_node_and_no_good_one(self) -> None:
        found = self.diagnose(_capture("nccl-tests/cluster00-pairwise"))
        self.assertRegex(found["culprit_hosts"][0], "003$")
        found = self.assert_found("nccl-tests/cluster01-pairwise", "healthy", [])
        self.assertEqual((found["culprit_hosts"], found["warnings"]), ([], []))

    def test_captures_with_no_known_fault_accuse_nobody(self) -> None:
        for name in ("nccl-logs", "kineto/two-ranks-of-128", "nccl-inspector",
                     "nccl-tests/old-layout"):
            found = self.diagnose(_capture(name))
            self.assertTrue(found["formats"], name)
            self.assertEqual((found["culprit_ranks"], found["culprit_hosts"]), ([], []), name)

    def test_the_text_names_the_culprits_and_the_next_step(self) -> None:
        done = self.run_program("fabricscope", "job", "diagnose",
                                str(_capture("flight-recorder/lock_gil_1st")))
        self.assertRegex(done.stdout, r"(?s)Verdict +hang\n.*\nCulprits\n  rank .*\nNext step\n")

    def test_files_of_no_known_format_are_inconclusive_and_a_wrong_path_is_refused(self) -> None:
        found = self.diagnose(self.directory)
        self.assertEqual((found["verdict"], found["culprit_ranks"], found["slowdown"]),
                         ("inconclusive", [], None))
        done = self.run_program("fabricscope", "job", "diagnose", str(self.directory / "absent"))
        self.assertEqual(done.returncode, 2)
        self.assertIn("absent: No such file", done.stderr)
