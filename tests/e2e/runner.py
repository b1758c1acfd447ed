"""Runs suites of end-to-end tests, each test class in a process of its own.

Scenarios mostly wait, so several labs run at once, and a class's output appears when it ends.
"""

import argparse
import io
import multiprocessing
import os
import sys
import time
import unittest
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import import_module

from fabriclab import Unavailable, namespace_bed, vm_bed


@dataclass(frozen=True)
class Suite:
    modules: list[str]  # slowest first, so that the quick ones fill the gaps
    jobs: int


_SUITES = {
    "programs": Suite(["test_cluster",
                       "test_recovery", "test_pollers", "test_gnmi", "test_snmp", "test_infiniband",
                       "test_command_line", "test_http", "test_analyze", "test_import",
                       "test_schedulers", "test_hook_schedulers", "test_hook_ports",
                       "test_hook_program", "test_job_diagnose", "test_job_queries",
                       "test_agent_jobs", "test_once", "test_security", "test_upkeep",
                       "test_doctor", "test_reload", "test_dashboards", "test_rules", "test_accept",
                       "test_delivery",
                       "test_openapi", "test_page_routes", "test_storage", "test_load",
                       "test_cluster_fixtures", "test_compatibility", "test_plan_circuits",
                       "test_plan_rings"], jobs=3),
    "lab": Suite(["test_lab_recovery", "test_lab_outages",
                  "test_lab_on_call", "test_lab_upkeep", "test_faults",
                  "test_hosts", "test_cables", "test_lab_dashboards", "test_lab_acceptance",
                  "test_lab_api", "test_lab_page", "test_lab_cluster", "test_lab_upsets",
                  "test_lab_counters", "test_lab_jobs", "test_lab_hashing", "test_faint_faults",
                  "test_start_up", "test_check_and_replay", "test_bad_packets",
                  "test_lab_discovery", "test_lab_reload", "test_full_disk", "test_bed"], jobs=6),
    "vm": Suite(["test_vm", "test_vm_planes"], jobs=1),
    "packages": Suite(["test_installed", "test_clone", "test_daemon_set", "test_packages"], jobs=2),
    "soak": Suite(["test_soak"], jobs=1),
}


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def add(self, other: "Tally") -> None:
        self.passed += other.passed
        self.failed += other.failed
        self.skipped += other.skipped


def _find_tests(suite: Suite, pattern: str) -> list[list[str]]:
    """Test names, grouped by class in the order of the source."""
    groups = []
    for name in suite.modules:
        module = import_module(f"e2e.{name}")
        for case in vars(module).values():
            if (isinstance(case, type) and issubclass(case, unittest.TestCase)
                    and case.__module__ == module.__name__):
                tests = [f"{module.__name__}.{case.__name__}.{method}"
                         for method in unittest.defaultTestLoader.getTestCaseNames(case)]
                groups.append([test for test in tests if pattern in test])
    return [group for group in groups if group]


def _keep_failure(test: str, traceback: str) -> None:
    """Adds the gist of a failure to the file that FABRICSCOPE_FAILURES names, if it is set."""
    if not (path := os.environ.get("FABRICSCOPE_FAILURES")):
        return
    lines = traceback.splitlines()
    # What follows the last frame is the message, which may go on with a whole log.
    last = max((at for at, line in enumerate(lines) if line.startswith('  File "')), default=0)
    gist = "".join(f"  {line[:300]}\n" for line in lines[max(last - 4, 0):last + 12])
    with open(path, "a", encoding="utf-8") as failures:
        failures.write(f"FAILED {test.removeprefix('e2e.')}\n{gist}")


def _run_tests(tests: list[str]) -> tuple[Tally, str]:
    tally = Tally()
    report = io.StringIO()
    for test in tests:
        result = unittest.TestResult()
        started = time.monotonic()
        with redirect_stdout(io.StringIO()) as output:
            unittest.defaultTestLoader.loadTestsFromName(test).run(result)
        if not result.wasSuccessful():
            verdict = "FAILED"
            tally.failed += 1
        elif result.skipped:
            verdict = f"skipped ({result.skipped[0][1]})"
            tally.skipped += 1
        else:
            verdict = "ok"
            tally.passed += 1
        report.write(f"{verdict} {test.removeprefix('e2e.')} ({time.monotonic() - started:.1f} s)\n"
                     f"{output.getvalue()}")
        for failed, traceback in result.errors + result.failures:
            report.write(f"{failed}\n{traceback}\n")
            _keep_failure(test, traceback)
    return tally, report.getvalue()


def _run_suite(name: str, pattern: str) -> Tally:
    suite = _SUITES[name]
    groups = _find_tests(suite, pattern)
    count = sum(map(len, groups))
    if not groups:
        return Tally()
    try:
        if name == "vm":
            vm_bed.check()
        elif name not in ("programs", "packages"):
            namespace_bed.check()
    except Unavailable as error:
        required = os.environ.get("CI") == "true"
        print(f"{'FAILED' if required else 'skipped'} {count} {name} tests: {error}")
        return Tally(failed=count) if required else Tally(skipped=count)

    print(f"{count} {name} tests, {suite.jobs} at a time", flush=True)
    tally = Tally()
    pool = ProcessPoolExecutor(suite.jobs, multiprocessing.get_context("spawn"))
    try:
        for future in as_completed([pool.submit(_run_tests, group) for group in groups]):
            counts, report = future.result()
            tally.add(counts)
            print(report, end="", flush=True)
    finally:
        # After Ctrl-C a worker would take up the next scenario. Its lab ends with it.
        for worker in multiprocessing.active_children():
            worker.terminate()
        pool.shutdown(cancel_futures=True)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=_SUITES)
    parser.add_argument("--match", default="", help="run only tests whose names contain this")
    parser.add_argument("--tally", type=argparse.FileType("w"), default=sys.stdout,
                        help="write the numbers passed, failed and skipped here")
    options = parser.parse_args()
    try:
        tally = _run_suite(options.suite, options.match)
    except KeyboardInterrupt:
        return 130
    print(tally.passed, tally.failed, tally.skipped, file=options.tally, flush=True)
    return 1 if tally.failed else 0


if __name__ == "__main__":
    sys.exit(main())
