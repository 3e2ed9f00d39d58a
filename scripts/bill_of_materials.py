"""Writes the bill of materials, in CycloneDX's JSON."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from scripts.licences import Review

# Under the installed folder.
BILL = "share/doc/fenc/bom.cdx.json"

Component = dict[str, Any]


def package_url(namespace: str, name: str, version: str, **qualifiers: str) -> str:
    query = urlencode(sorted(qualifiers.items()))
    return f"pkg:{namespace}/{name}@{quote(version)}{'?' if query else ''}{query}"


def sha256_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def files_in(folder: Path, files: Iterable[Path], lead: str = "") -> list[Component]:
    """Each is named by `lead` and its path under the folder."""
    return [
        {
            "type": "file",
            "name": f"{lead}{file.relative_to(folder)}",
            "hashes": [{"alg": "SHA-256", "content": sha256_of(file)}],
        }
        for file in sorted(files)
    ]


def component(
    name: str, version: str, purl: str, review: Review, files: list[Component]
) -> Component:
    """A package, with its files that are shipped and the other projects' code that is in them."""
    inside = [
        {"type": "library", "name": part, "licenses": [{"expression": licence}]}
        for part, licence in review.contains.items()
    ]
    entry: Component = {
        "type": "library",
        "bom-ref": purl,
        "name": name,
        "version": version,
        "purl": purl,
        "licenses": [{"expression": review.licence}],
        "components": files + inside,
    }
    if review.source:
        entry["externalReferences"] = [
            {"type": "source-distribution", "url": review.source.format(version=version)}
        ]
    return entry


def write(prefix: Path, product: Component, components: list[Component]) -> None:
    bill = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": product},
        "components": components,
    }
    (prefix / BILL).write_text(json.dumps(bill, indent=1) + "\n")


def extend_for_image(prefix: Path, base: list[Component]) -> None:
    bill = json.loads((prefix / BILL).read_bytes())
    write(prefix, bill["metadata"]["component"] | {"type": "container"}, bill["components"] + base)
