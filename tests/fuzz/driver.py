"""Builds the fuzz targets with Clang, and runs each under ASan and UBSan.

A target starts from its folder in tests/fuzz/inputs, the texts in its readers' unit tests, what
earlier runs have found, and any captures in FABRICSCOPE_SAMPLES. An input that fails is left in
build-fuzz/failures: fix the cause, and move it into tests/fuzz/inputs under a name that tells it.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-fuzz"


@dataclass(frozen=True)
class Target:
    longest: int  # input, in bytes
    # Patterns of files. The texts in the first are the dictionary, and those in the second seeds.
    sources: str = ""
    tests: str = ""
    samples: str = ""


TARGETS = {
    "agent": Target(512),
    "collector": Target(256),
    "config": Target(
        2048, "*/config.cc agent/switches/profile.cc agent/switches/switch_config.cc "
        "analyzer/recovery/policy.cc analyzer/on_call/alert_settings.cc",
        "tests/common/yaml_test.cc tests/agent/profile_test.cc tests/agent/switch_config_test.cc"),
    "devices": Target(1024, "agent/switches/gnmi_[tw]*.cc agent/surveys/*.cc "
                            "agent/switches/profiles/gnmi.yaml"),
    "imports": Target(
        4096, "common/import/**/*.cc common/formats/*_file.cc analyzer/cli/flow_sheet.cc",
        "tests/common/reader_*.cc tests/common/import_*.cc tests/common/*_file_test.cc",
        "net/lldp net/slurm net/containerlab net/sonic net/ibnetdiscover"),
    "jobs": Target(8192, "common/jobs/*.cc", "tests/jobs/*_test.cc", "jobs"),
    "stored": Target(1024, "common/backup/manifest.cc"),
    "text": Target(
        256, "common/formats/time_text.cc common/http/url.cc agent/counters/name_pattern.cc "
        "common/security/tokens.cc agent/nics/inventory.cc",
        "tests/common/t*_test.cc tests/common/host_list_test.cc tests/agent/labels_test.cc"),
    "plans": Target(4096, "analyzer/circuits/demand_file.cc analyzer/rings/layout_file.cc", "",
                    "net/nccl-topo"),
    "tools": Target(
        1024, "collector/jobs/*.cc agent/jobs/dcgm.cc agent/jobs/process_info.cc "
        "common/import/readers/lldp_dump.cc deploy/hooks/slurm_nodes.cc",
        "tests/agent/job_watch_test.cc tests/common/reader_lldp_test.cc"),
}

_LITERAL = re.compile(rb'R"(\w*)\((.*?)\)\1"|"((?:[^"\\\n]|\\.)*)"|\'(?:[^\'\\\n]|\\.)\'', re.S)


def texts_in(patterns: str) -> set[bytes]:
    """The string literals of C++ files, with adjacent ones joined, or the words of others."""
    texts: list[bytes] = []
    for path in (it for pattern in patterns.split() for it in ROOT.glob(pattern)):
        source = re.sub(rb"(?m)^#include.*", b"", path.read_bytes())
        if path.suffix != ".cc":
            texts += re.findall(rb"[\w-]+", source)
            continue
        end = 0
        for match in _LITERAL.finditer(source):
            escaped = match[3] or b""
            text = match[2] or escaped.decode("unicode_escape").encode("latin-1", "ignore")
            if texts and end and not source[end:match.start()].strip():
                texts[-1] += text
            else:
                texts.append(text)
            end = match.end()
    return set(texts)


def prepare(name: str) -> list[str]:
    """Writes the dictionary and the seeds, and returns the arguments that name them."""
    target = TARGETS[name]
    corpus, seeds = BUILD / "corpus" / name, BUILD / "seeds" / name
    for folder in (corpus, seeds, BUILD / "failures"):
        folder.mkdir(parents=True, exist_ok=True)
    found = sorted(it for it in texts_in(target.tests) if len(it) > 2)
    if samples := os.environ.get("FABRICSCOPE_SAMPLES"):
        folders = [it for top in target.samples.split() for it in Path(samples, top).glob("**")]
        for folder in folders:
            for path in sorted(it for it in folder.iterdir() if it.is_file())[:4]:
                with path.open("rb") as file:
                    found.append(file.read(target.longest))
    for number, text in enumerate(found):
        (seeds / str(number)).write_bytes(text)
    words = {b"-=-=-\n", b"4294967295", b"9223372036854775807", b"18446744073709551615", b"1e308"}
    words |= {it for it in texts_in(target.sources) if 1 < len(it) <= 32}
    dictionary = seeds.with_suffix(".dict")
    dictionary.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n'
                                  for word in sorted(words)))
    return [f"-dict={dictionary}", f"-max_len={target.longest}", str(corpus), str(seeds),
            str(ROOT / "tests/fuzz/inputs" / name)]


def fuzz(name: str, seconds: int, patience: int) -> bool:
    command = [str(BUILD / "bin" / f"fuzz_{name}"), f"-max_total_time={seconds}",
               f"-timeout={patience}", "-print_final_stats=1", "-len_control=0",
               "-entropic_scale_per_exec_time=1",
               f"-artifact_prefix={BUILD}/failures/{name}-", *prepare(name)]
    environment = {"ASAN_OPTIONS": "quarantine_size_mb=32:malloc_context_size=4",
                   "UBSAN_OPTIONS": "print_stacktrace=1", **os.environ}
    log = BUILD / f"{name}.log"
    started = time.monotonic()
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    text = log.read_text(errors="replace")
    runs, edges = (int(["0", *re.findall(it, text)][-1])
                   for it in (r"executed_units: (\d+)", r" cov: (\d+)"))
    verdict = "clean" if status == 0 else f"FAILED, see {log.relative_to(ROOT)}"
    print(f"{name}: {time.monotonic() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of "
          f"CPU, {runs:,} inputs, {edges:,} edges: {verdict}", flush=True)
    return status == 0


def build(names: list[str], jobs: int) -> None:
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", "-DFABRICSCOPE_FUZZ=ON",
                    "-DCMAKE_CXX_COMPILER=clang++", "-DCMAKE_BUILD_TYPE=Debug",
                    "-DCMAKE_CXX_FLAGS_DEBUG=-O0 -gline-tables-only -gdwarf-4",
                    "-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=gold"],
                   check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["cmake", "--build", BUILD, "--parallel", str(jobs), "--target",
                    *(f"fuzz_{it}" for it in names)], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/fuzz/run", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600,
                        help="for each target (600); with 0 it only builds")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="at a time (one a core)")
    parser.add_argument("--patience", type=int, default=30, metavar="SECONDS",
                        help="an input that takes longer is a failure (30)")
    parser.add_argument("--no-build", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target '{unknown.pop()}'")
    names = options.targets or list(TARGETS)
    if not options.no_build:
        build(names, options.jobs)
    if options.seconds == 0:
        return 0
    with ThreadPoolExecutor(options.jobs) as pool:
        return 0 if all([*pool.map(lambda it: fuzz(it, options.seconds, options.patience),
                                   names)]) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"tests/fuzz/run: {error.cmd[0]} failed")
