"""What all the ready-made hooks share, and how the other modules call one."""

import itertools
import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fabriclab import Spec
from fabriclab.daemons import program

from .poller import PollerTest

Request = dict[str, Any]
_KEYS = itertools.count()


def request(action: str, action_id: str = "a1", **more: Any) -> Request:
    """A new call. Sending it twice is a retry."""
    return {"action": action, "action_id": action_id, "idempotency_key": f"key-{next(_KEYS)}",
            "incident": {"id": "i1", "kind": "packet_loss"}, "attempt": 1, **more}


def on_host(action: str, host: str, action_id: str = "a1") -> Request:
    return request(action, action_id, target={"type": "host", "name": host, "host": host})


class Caller:
    """Runs a hook as the analyzer does."""

    def __init__(self, test: PollerTest, *words: str, wrapper: Sequence[str] = ()) -> None:
        self._test = test
        self._argv = [*wrapper, program(Spec(), "fabricscope-hook"), *words]
        self.state = test.directory / "hook-state"

    def start(self, call: Request | bytes, *flags: str) -> "subprocess.Popen[str]":
        source = self._test.directory / f"request-{next(_KEYS)}"
        source.write_bytes(call if isinstance(call, bytes) else json.dumps(call).encode())
        with source.open() as stdin:
            process = subprocess.Popen(
                [*self._argv, *flags], stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                text=True, cwd=self._test.directory, start_new_session=True,
                env={**os.environ, "FABRICSCOPE_STATE_DIR": str(self.state)})
        self._test.enterContext(process)
        self._test.addCleanup(process.kill)
        return process

    def finish(self, process: "subprocess.Popen[str]", status: int, words: str) -> str:
        """Returns the line that would go into the journal."""
        output, errors = process.communicate(timeout=40)
        self._test.assertEqual(process.returncode, status, output + errors)
        line = (errors if status else output).splitlines()[-1]
        self._test.assertIn(words, line)
        return line

    def expect(self, call: Request | bytes, status: int, words: str, *flags: str) -> str:
        return self.finish(self.start(call, *flags), status, words)

    def kill(self, process: "subprocess.Popen[str]") -> None:
        os.killpg(process.pid, 9)
        process.communicate(timeout=10)


class Tool:
    """A real command behind a script, which can do more when it is next given a certain word."""

    def __init__(self, test: PollerTest, name: str, argv: Sequence[str]) -> None:
        self._test = test
        self._path = test.directory / f"{name}.sh"
        self._real = " ".join(argv)
        self.flag = f"--{name}=sh {self._path}"
        self.on("no-such-word")

    def on(self, word: str, before: str = ":", after: str = ":") -> None:
        once = self._path.with_suffix(".once")
        once.touch()
        self._path.write_text(f"""
            case " $* " in *" {word} "*)
              if rm {once} 2>/dev/null; then
                {before}
                {self._real} "$@"; status=$?
                {after}
                exit $status
              fi
            esac
            exec {self._real} "$@"
            """)

    def stall(self, word: str, hook: Caller, call: Request, *flags: str,
              when: str = "after") -> "subprocess.Popen[str]":
        """Returns the hook once its command has stalled, which it does until `resume`."""
        self._stalled = self._path.with_suffix(".stalled")
        self._stalled.write_text("")
        self.on(word, **{when: f"echo $$ >{self._stalled}; "
                               f"while [ -s {self._stalled} ]; do sleep 0.05; done"})
        process = hook.start(call, *flags)
        self._test.eventually("the command", lambda: bool(self._stalled.read_text()))
        self.stalled_pid = int(self._stalled.read_text())
        return process

    def resume(self) -> None:
        self._stalled.write_text("")


class Program(PollerTest):
    def hook(self) -> Caller:
        return Caller(self, "slurm-drain", "--scontrol", str(self.directory / "absent"))

    def test_help_and_version(self) -> None:
        self.assertRegex(self.run_program("fabricscope-hook", "--version").stdout,
                         r"^fabricscope-hook \d+\.\d+")
        general = self.run_program("fabricscope-hook", "--help").stdout
        for name, flag in [("slurm-drain", "--scontrol"), ("kubernetes-taint", "--kubectl"),
                           ("gnmi-port", "--config"), ("infiniband-port", "--config"),
                           ("checkpoint", "--signal")]:
            self.assertIn(name, general)
            self.assertIn(flag, self.run_program("fabricscope-hook", name, "--help").stdout)

    def test_mistakes_on_the_command_line_are_named(self) -> None:
        bad = self.write("bad.yaml", "switches: [{name: leaf, profile: openconfg}]")
        mistakes: list[tuple[list[str], str]] = [
            ([], "name a hook"), (["slurm-drian"], "did you mean 'slurm-drain'"),
            (["checkpoint", "--singal=USR2"], "did you mean 'signal'"),
            (["checkpoint", "--signal=KILL"], "--signal cannot be 'KILL'"),
            (["checkpoint", "--all-jobs=no"], "takes no value"),
            (["checkpoint", "--squeue", " "], "--squeue needs a value"),
            (["checkpoint", "--timeout=0"], "--timeout must be"),
            (["gnmi-port"], "--config must name a file"),
            (["gnmi-port", "--config", bad], "bad.yaml:1")]
        for words, cause in mistakes:
            with self.subTest(cause):
                Caller(self, *words).expect(request("apply"), 2, cause)
        Caller(self, "checkpoint", wrapper=["env", "-u", "FABRICSCOPE_STATE_DIR"]).expect(
            request("apply"), 2, "pass --state-dir")

    def test_a_bad_request_is_named(self) -> None:
        mistakes: list[tuple[Request | bytes, str]] = [
            (b"", "one JSON object"), (b"[]", "one JSON object"), (b'{"action"', "not a HookRe"),
            (b'{"action": "\xff"}', "not a HookRequest"), (b"{} {}", "not a HookRequest"),
            (b'{"x":' * 100_000, "not a HookRequest"), (b"{" + b" " * 2**23, "larger than"),
            (request("apply", target=7), "not a HookRequest"), (request("redo"), "apply or undo"),
            (request("apply", ""), "action_id"), (request("apply", "a\tb"), "action_id"),
            (request("apply", idempotency_key="k" * 513), "idempotency_key")]
        for call, cause in mistakes:
            with self.subTest(cause):
                self.hook().expect(call, 2, cause)
        self.assertFalse(self.hook().state.exists())

    def test_unknown_fields_are_ignored_and_ids_make_no_paths(self) -> None:
        state = self.directory / "a/b"
        Caller(self, "checkpoint", "--state-dir", str(state)).expect(
            request("apply", "../../x", idempotency_key="../y", news={"a": [1]},
                    jobs=[{"id": "run-1", "source": "api"}]),
            0, "Asked no job to checkpoint; not reachable: run-1.")
        self.assertEqual({str(path.relative_to(state)) for path in state.parent.rglob("*")},
                         {".", "checkpoint", "checkpoint/lock", "checkpoint/calls"})

    def test_a_missing_command_fails_unless_an_earlier_attempt_is_in_doubt(self) -> None:
        call = on_host("apply", "n1")
        self.hook().expect(call, 1, "name it with --scontrol")
        hanging = self.write("hanging", "sleep 30")
        Caller(self, "slurm-drain", f"--scontrol=sh {hanging}", "--timeout=1").expect(
            call, 75, "did not finish")
        self.hook().expect(call, 75, "an earlier attempt may have taken effect")

    def test_damaged_state_is_not_taken_for_none(self) -> None:
        hook = Caller(self, "checkpoint")
        hook.expect(request("undo"), 0, "nothing to undo")
        (hook.state / "checkpoint/jobs").write_text("half a row\n")
        hook.expect(request("apply"), 75, "checkpoint/jobs is damaged")

    def test_only_the_hook_holds_the_calls_that_change_a_switch(self) -> None:
        hook, agent = (Path(program(Spec(), f"fabricscope-{name}")).read_bytes()
                       for name in ("hook", "agent"))
        for call in (b"/gnmi.gNMI/Set", b"smp_set"):
            self.assertEqual((call in hook, call in agent), (True, False))
