"""Checks that each C++ file includes only what its folder may use.

Paths are relative to the repository's root, which is the working directory.
"""

import argparse
import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may use those listed, and whatever they may use.
USES = {
    "base": [],
    "proto": [],
    "kernels/core": ["base"],
    "kernels/table": ["kernels/core"],
    "kernels/cpu": ["kernels/table"],
    "kernels/cuda": ["kernels/table"],
    "engine/graph": ["kernels/core"],
    "engine/codecs": ["kernels/core"],
    "engine/onnx": ["engine/graph"],
    "engine/ops": ["engine/graph", "kernels/table"],
    "engine/delegate": ["engine/ops"],
    "engine/plan": ["engine/delegate", "engine/codecs", "kernels/cpu"],
    "engine/fusion": ["engine/plan"],
    "engine/hints": ["engine/plan"],
    "engine/runtime": ["engine/plan", "kernels/cuda"],
    "engine": ["engine/onnx", "engine/fusion", "engine/hints", "engine/runtime"],
    "server/batching": ["engine"],
    "server/models": ["server/batching"],
    "server/serving": ["server/models"],
    "server/protocol": ["server/serving", "proto"],
    "server/grpc": ["server/protocol"],
    "server/http": ["server/protocol"],
    "server/telemetry": ["server/serving"],
    "server": ["server/grpc", "server/http", "server/telemetry"],
    "frames": ["engine"],
    "client": ["base", "proto"],
    "client/cli": ["client", "frames"],
    "python/native": ["client/cli"],
}
UNRESTRICTED = ("bench/", "cmake/", "examples/", "tests/")
PROJECT = (*(f"{layer.split('/')[0]}/" for layer in USES), *UNRESTRICTED)

# The project's own CUDA headers count too, as they include the toolkit's.
CUDA_FILES = ("kernels/cuda/", "engine/runtime/cuda_")
CUDA_TOOLKIT = re.compile(r"cuda|cub/|thrust/|nv|cooperative_groups|(driver|vector)_types\.h")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: str) -> str | None:
    if path == "engine/options.h":  # Plain settings, which every part of the engine reads.
        return "engine/graph"
    folder = "/".join(path.split("/")[:-1][:2])
    if folder.startswith("client/"):  # The library, or the command that is built on it.
        return "client" if folder == "client/internal" else "client/cli"
    # Engine::Load uses these, and they use the rest of the engine.
    if folder in ("engine/repository", "engine/updates"):
        return "engine"
    return folder if folder in USES else None


def usable_from(layer: str) -> set[str]:
    return {layer}.union(*map(usable_from, USES[layer]))


def objection(path: str, layer: str, header: str) -> str | None:
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), header))
    if Path(beside).is_file():
        header = beside
    is_cuda = header.startswith(CUDA_FILES) or CUDA_TOOLKIT.match(header)
    if is_cuda and not path.startswith(CUDA_FILES):
        return f"only kernels/cuda/ and engine/runtime/cuda_* may include {header}"
    if header.startswith(PROJECT) and layer_of(header) not in usable_from(layer):
        return f"{layer}/ may not include {header}"
    return None


def violations(path: str) -> Iterator[str]:
    if path.startswith(UNRESTRICTED):
        return
    layer = layer_of(path)
    if layer is None:
        yield f"{path}: its folder is not in the table in scripts/check_layers.py"
        return
    for number, line in enumerate(Path(path).read_text(encoding="utf-8").splitlines(), start=1):
        if (include := INCLUDE.match(line)) and (problem := objection(path, layer, include[1])):
            yield f"{path}:{number}: {problem}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    found = [violation for path in parser.parse_args().files for violation in violations(path)]
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
