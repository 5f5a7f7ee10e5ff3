"""One reference server, from its folder to a target that predicts."""

import contextlib
import json
import os
import sys
import weakref
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Self

from harness._util.platforms import require_platform
from harness._util.polling import wait_until
from harness._util.text import sanitize
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.reference import ports
from harness.reference.artifact import checked_artifact
from harness.reference.builds import clean_env, damaged, ensure_environment, ensure_model, failure
from harness.reference.cache import explaining_os_errors, new_log_folder, sha256
from harness.reference.folders import server_names, shipped
from harness.reference.process import Supervised, is_loopback, log_end
from harness.reference.recipe import MAIN, read_recipe

if TYPE_CHECKING:
    from harness.target import Target

START_TIMEOUT_S = 180.0
_PORT_TAKEN = "Another program took one of its ports. Run it again to get other ports."


class Server:
    """`seldon`, or a variant such as `mlserver:batching`. It keeps its ports over restarts.

    With `@FOLDER` after either, it hosts the model in that folder in place of the default one.
    """

    def __init__(self, name: str, *, probes: bool = False) -> None:
        server, at, artifact = name.partition("@")
        base, colon, variant = server.partition(":")
        if base not in (names := server_names()):
            raise HarnessError(
                Reason("arguments", f"there is no server {base!r}; choose from {', '.join(names)}")
            )
        self.name = name
        self._artifact = checked_artifact(artifact) if at else None
        self.folder = shipped("servers") / base
        self._recipe = read_recipe(self.folder, variant if colon else None, probes=probes)
        require_platform(f"the reference server {base}", self._recipe.platforms)
        self.starts_slowly = self._recipe.slow_start
        self.processes: dict[str, Supervised] = {}
        """What is running, by its name in server.toml."""
        reservations = contextlib.ExitStack()
        weakref.finalize(self, reservations.close)
        self.ports = {
            port: ports.reserve(reservations)
            for process in self._recipe.processes.values()
            for port in process.ports
        }
        self._harness_ports = {
            port: ports.reserve(reservations, udp=kind == "udp")
            for port, kind in self._recipe.harness_ports.items()
        }
        self._logs = new_log_folder(server.replace(":", "-"))
        self.log = self._logs / f"{MAIN}.log"
        self.target_file = self._logs / "target.toml"
        """The path of its target file, which exists while the server runs."""
        self._owner = os.getpid()

    @property
    def pid(self) -> int:
        """The main launcher, which also leads a process group and a session. New at each start."""
        if MAIN not in self.processes:
            raise HarnessError(Reason("server-down", f"{self.name} is not running"))
        return self.processes[MAIN].pid

    @property
    def target(self) -> "Target":
        from harness.target import load_target

        return load_target(self.target_file)

    def build(self) -> tuple[Path, Path]:
        """Its Python and its model folder, made now if this is their first use."""
        python = ensure_environment(self.folder / "requirements.txt")
        return python, self._artifact or ensure_model()

    def start(self, wait: bool = True) -> None:
        """Start it afresh, stopping whatever is left of an earlier start."""
        self.stop()
        python, model = self.build()
        self._environment = python.parent.parent
        for port in self.ports.values():
            # Checked here because Seldon shares a taken gRPC port, and hangs on a taken REST port.
            if not ports.is_free(port):
                raise HarnessError(
                    Reason(
                        "no-port",
                        f"{self.name} cannot start: port {port} is taken. Stop the program that "
                        "listens there, or run again to get other ports.",
                    )
                )
        try:
            with explaining_os_errors():
                self._launch(python, model)
            if wait:
                self.wait_ready()
        except BaseException:
            self.stop()
            raise

    def wait_ready(self, timeout: float = START_TIMEOUT_S) -> None:
        """Return once it predicts on every endpoint and is seen to listen on loopback alone."""
        self.target  # noqa: B018  (a mistake in the template is reported here, not as a timeout)
        command = [sys.executable, "-P", "-m", "harness.reference.readiness", str(self.target_file)]
        env = {name: v for name, v in os.environ.items() if not name.lower().endswith("_proxy")}
        env["OPENBLAS_NUM_THREADS"] = "1"  # Idle BLAS threads would spin while servers start.
        with Supervised(command, env, self._logs / "readiness.log") as waiter:

            def has_ended() -> bool:
                self.check_alive()
                return waiter.poll() is not None

            wait_until(has_ended, timeout, 0.05)
            status = waiter.poll()
        self.check_alive()
        if status != 0:
            what = f"was not ready after {timeout:g} s" if status is None else "is not ready"
            last = sanitize(log_end(waiter.log).strip().rpartition("\n")[2], 400)
            raise self._failure(what, self.log, last)
        self._assert_loopback()

    def check_alive(self) -> None:
        """Raise, with the end of the log, if one of its processes has ended."""
        for process in self.processes.values():
            if (status := process.poll()) is not None:
                raise self._failure(f"ended with exit status {status}", process.log)

    def listeners(self) -> set[tuple[str, int]]:
        return {address for process in self.processes.values() for address in process.listeners()}

    def stop(self) -> None:
        """Kill all of it. For a graceful end, signal `pid` or its group first."""
        if os.getpid() != self._owner:
            return
        with contextlib.ExitStack() as stack:
            stack.callback(self.target_file.unlink, missing_ok=True)
            while self.processes:
                stack.callback((process := self.processes.popitem()[1]).stop)
                process.begin_to_stop()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _launch(self, python: Path, model: Path) -> None:
        values = {
            "name": self.name,
            "folder": str(self.folder),
            "protos": str(Path(__file__).parent.with_name("protos") / "descriptors.binpb"),
            "model": str(model),
            "digest": sha256(model / "model.tflite"),
        } | {name: str(port) for name, port in (self.ports | self._harness_ports).items()}
        shared = clean_env(python) | {
            # Never servers/ itself, where the folder mlserver would pass for the package.
            "PYTHONPATH": os.pathsep.join([str(self.folder), str(self.folder.with_name("taxi"))]),
            "TAXI_MODEL": str(model),
        }
        auth = ""
        if (variable := self._recipe.key_env) and os.environ.get(variable, "").strip():
            shared[variable] = os.environ[variable]
            auth = f'auth = {{ api_key_env = "{variable}", api_key_header = "authorization" }}'
        for name, process in self._recipe.processes.items():
            args = [self._fill(argument, values) for argument in process.args]
            env = shared | {key: self._fill(text, values) for key, text in process.env.items()}
            self.processes[name] = Supervised(
                [python, self.folder / "launch.py", *args], env, self._logs / f"{name}.log"
            )
        # JSON's escapes are also those of a TOML string.
        escaped = {key: json.dumps(text, ensure_ascii=False)[1:-1] for key, text in values.items()}
        target = self._fill(self._recipe.target, escaped | {"pid": str(self.pid), "auth": auth})
        self.target_file.write_text(target, encoding="utf-8")

    def _fill(self, template: str, values: Mapping[str, str]) -> str:
        try:
            return Template(template).substitute(values)
        except (KeyError, ValueError) as error:
            raise HarnessError(
                Reason(
                    "bad-recipe",
                    f"a template in {self.folder} has a bad placeholder: {error}; "
                    f"choose from {', '.join(values)}, and write $$ for a dollar sign",
                )
            ) from None

    def _assert_loopback(self) -> None:
        exposed = [
            f"{host} port {port}" for host, port in self.listeners() if not is_loopback(host)
        ]
        if exposed:
            self.stop()
            raise HarnessError(
                Reason(
                    "beyond-loopback",
                    f"{self.name} was stopped because it listened beyond loopback, on "
                    f"{', '.join(sorted(exposed))}; fix {self.folder / 'launch.py'}",
                )
            )

    def _failure(self, what: str, log: Path, quote: str = "") -> HarnessError:
        advice = {
            "[Aa]ddress already in use": _PORT_TAKEN,
            "ImportError|ModuleNotFoundError|SyntaxError|bad marshal": damaged(self._environment),
        }
        return failure(Reason("server-down", f"{self.name} {what}", quote), log, advice)
