"""The lookup results as Markdown tables, with each figure that misses its target marked."""

from bench.common.markdown import mark, table
from bench.lookup.loading import LoadResult
from bench.lookup.speed import LookupResult


def _has_targets(result: LookupResult) -> bool:
    return result.distribution == "uniform" and result.key_set != "float"


def _after_update(result: LookupResult) -> dict[str, str]:
    speed = result.keys_per_second
    shares = {index: speed[f"{index}_updated"] / speed[index] for index in ("sorted", "hash")}
    return {
        f"{index}, 1% changed": mark(f"{share:.0%}", not _has_targets(result) or share >= 0.7)
        for index, share in shares.items()
    }


def _gpu_row(result: LookupResult) -> dict[str, str]:
    speed, size = result.keys_per_second, result.bytes_per_key
    exempt = not _has_targets(result)
    gain = speed["sorted"] / speed["plain"]
    sorted_share, share = (speed[index] / speed["floor"] for index in ("sorted", "hash"))
    return {
        "Keys": f"{result.keys:,} {result.key_set}",
        **{
            name: f"{speed[name] / 1e9:.1f}"
            for name in ("plain", "tight", "sorted", "floor", "hash")
        },
        "sorted / plain": mark(
            f"{gain:.2f}x", exempt or gain >= (3 if result.keys >= 1e5 else 1.4)
        ),
        "sorted / floor": mark(
            f"{sorted_share:.0%}", exempt or result.keys not in (1e6, 1e8) or sorted_share >= 0.7
        ),
        "hash / floor": mark(f"{share:.0%}", exempt or share >= 0.75),
        **_after_update(result),
        "sorted B/key": mark(f"{size['sorted']:.1f}", size["sorted"] <= 18),
        "hash B/key": mark(f"{size['hash']:.1f}", size["hash"] <= 32),
    }


def _cpu_row(result: LookupResult) -> dict[str, str]:
    speed = result.keys_per_second
    gain = speed["hash"] / speed["ort"]
    met = not _has_targets(result) or gain >= (3 if result.keys >= 1e6 else 1.5)
    return {
        "Keys": f"{result.keys:,} {result.key_set}",
        **{name: f"{speed[name] / 1e6:.0f}" for name in ("ort", "sorted", "hash")},
        "hash / ort": mark(f"{gain:.2f}x", met),
        **_after_update(result),
    }


def _load_row(result: LoadResult) -> dict[str, str]:
    gain = result.ort_seconds / result.seconds
    allowed = result.file_bytes + result.index_bytes + 16 * result.keys
    return {
        "Table": f"{result.keys:,} keys as {result.storage}",
        "Device": result.device,
        "ort s": f"{result.ort_seconds:.2f}",
        "fenc s": f"{result.seconds:.2f}",
        "Gain": mark(f"{gain:.1f}x", gain >= 3),
        "Peak MB": mark(f"{result.peak_bytes / 1e6:.0f}", result.peak_bytes < allowed),
        "File + index + 16 B/key, MB": f"{allowed / 1e6:.0f}",
    }


def render(lookups: list[LookupResult], loads: list[LoadResult]) -> str:
    text = ""
    for device, unit, row in (("cuda", "billions", _gpu_row), ("cpu", "millions", _cpu_row)):
        for distribution in ("uniform", "zipf"):
            chosen = [r for r in lookups if (r.device, r.distribution) == (device, distribution)]
            title = f"{device}, {distribution} queries: {unit} of keys a second"
            text += table(title, map(row, chosen))
    return text + table("Loading", map(_load_row, loads))
