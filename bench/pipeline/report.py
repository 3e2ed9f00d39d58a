"""The Criteo-shaped results as Markdown tables."""

from bench.common.markdown import mark, table
from bench.pipeline.data import CATEGORICAL_COLUMNS
from bench.pipeline.speed import SpeedResult
from bench.pipeline.string_loading import StringLoadResult

METHOD = (
    "Queries are Zipf, with 90% hits. Both sides repeat one batch that is already in the device's"
    " memory, so the entries that a small batch touches stay in the cache. The CPU runs use one"
    ' thread. "Tables alone" is one model with an input and an output for each table, and no'
    " numeric columns.\n\n"
)


def speed_row(result: SpeedResult) -> dict[str, str]:
    gain = result.peer_seconds / result.seconds
    return {
        "Device": result.device,
        "Keys": "int64" if result.key_set == "random" else result.key_set,
        "Rows": f"{result.rows:,}",
        "Steps": str(result.steps),
        "fenc us": f"{result.seconds * 1e6:,.2f}",
        "M keys/s": f"{result.rows * CATEGORICAL_COLUMNS / result.seconds / 1e6:,.0f}",
        "Peer": result.peer,
        "Peer us": f"{result.peer_seconds * 1e6:,.2f}",
        "Speed / peer's": mark(f"{gain:.2f}x", gain >= (result.target or 0)),
        "Target": f"{result.target}x" if result.target else "none",
    }


def load_rows(result: StringLoadResult) -> list[dict[str, str]]:
    fenc, ort = result.fenc, result.ort
    figures = {
        "Seconds": (fenc.seconds, ort.seconds),
        "Resident MB": (fenc.resident_bytes / 1e6, ort.resident_bytes / 1e6),
        "Peak MB": (fenc.peak_bytes / 1e6, ort.peak_bytes / 1e6),
    }
    return [
        {
            "Keys": f"{result.keys:,}",
            "Figure": name,
            "fenc": f"{ours:,.2f}",
            "ONNX Runtime": f"{theirs:,.2f}",
            "Share": mark(f"{ours / theirs:.0%}", ours <= theirs / 2) if theirs > 0 else "n/a",
        }
        for name, (ours, theirs) in figures.items()
    ]


def render(speeds: list[SpeedResult], loads: list[StringLoadResult]) -> str:
    return (
        METHOD
        + table("One run of the pipeline", map(speed_row, speeds))
        + table("Loading string keys", (row for load in loads for row in load_rows(load)))
    )
