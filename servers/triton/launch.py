"""Triton on loopback, for any model repository: launch.py REPOSITORY HTTP GRPC METRICS [OPTION]...

The three numbers are ports, and the options are tritonserver's own. The models run in the
environment of the Python that runs this file, which must hold NVIDIA's wheel and NumPy 1.
"""

import contextlib
import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

_PACKAGES = Path(sysconfig.get_path("purelib"))
_TRITON = _PACKAGES / "pytriton" / "tritonserver"
_VERSION = sysconfig.get_python_version()
_STUB = "triton_python_backend_stub"
_REGION = "serving-harness-triton"


def backend_directory(scratch: Path) -> Path:
    """The wheel has a stub for each Python version, and the backend wants one beside itself."""
    backend = scratch / "backends" / "python"
    backend.mkdir(parents=True)
    for name in ("libtriton_python.so", "triton_python_backend_utils.py"):
        (backend / name).symlink_to(_TRITON / "backends" / "python" / name)
    shutil.copy(_TRITON / "python_backend_stubs" / _VERSION / _STUB, backend)
    (backend / _STUB).chmod(0o755)
    return backend.parent


def environment() -> dict[str, str]:
    """The stub embeds Python. It finds the library by one path, and the packages by the other."""
    library = Path(sysconfig.get_config_var("LIBDIR")) / f"libpython{_VERSION}.so.1.0"
    if not library.exists():
        sys.exit(
            f"Triton's Python backend needs {library}. Install it (on Debian, the package "
            f"libpython{_VERSION}), or use a Python that was built with --enable-shared."
        )
    first = {
        "LD_LIBRARY_PATH": [_PACKAGES / "nvidia_pytriton.libs", library.parent],
        "PATH": [Path(sys.executable).parent],
    }
    return dict(os.environ) | {
        name: os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(name)]))
        for name, folders in first.items()
    }


def drop_stale_regions() -> None:
    """A Triton that is killed leaves its shared memory behind, named here after its process."""
    for region in Path("/dev/shm").glob(f"{_REGION}.*.*"):
        if not Path("/proc", region.name.split(".")[1]).exists():
            with contextlib.suppress(OSError):  # it is another user's, or has just been dropped
                region.unlink()


def main(repository: str, http: str, grpc: str, metrics: str, *options: str) -> None:
    drop_stale_regions()
    scratch = Path(tempfile.mkdtemp())  # the harness's supervisor removes TMPDIR afterwards
    program = str(_TRITON / "bin" / "tritonserver")
    command = [
        program,
        f"--model-repository={repository}",
        f"--backend-directory={backend_directory(scratch)}",
        # Each model reserves shared memory, of which a container has 64 MB. It grows on demand.
        "--backend-config=python,shm-default-byte-size=1048576",
        f"--backend-config=python,shm-region-prefix-name={_REGION}.{os.getpid()}.",
        *(f"--allow-{feature}=false" for feature in ("gpu-metrics", "sagemaker", "vertex-ai")),
        *options,
    ]
    for service, port in {"http": http, "grpc": grpc, "metrics": metrics}.items():
        command += [f"--{service}-address=127.0.0.1", f"--{service}-port={port}"]
    os.execve(program, command, environment())


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
