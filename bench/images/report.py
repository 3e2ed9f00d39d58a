"""The image results as Markdown tables, each target beside its figure."""

from collections.abc import Sequence

from bench.common.markdown import mark, table
from bench.images.speed import CHECKED_IMAGES, ImageResult

METHOD = (
    "Times are medians, with the data already in the device's memory. The share of copy speed"
    " counts each byte of the inputs and the output once, even those that a crop leaves unread."
    f" Up to {CHECKED_IMAGES} images of each output, the first and the last among them, are checked"
    " against the peer's float32 result.\n\n"
)
DEVICE_METHODS = {
    "cuda": "PyTorch is channels-last, with TF32 off and cudnn.benchmark on. Its runs are queued,"
    " which hides the cost of launching them, and a single operator may leave its result in any"
    " layout. The times of fenc and of the copy include the launch.\n\n",
    "cpu": "Both sides use one thread. By default the batches are smaller than on the GPU, and may"
    " stay in the cache.\n\n",
}
ABSENT = "n/a"


def _microseconds(seconds: float | None) -> str:
    return ABSENT if seconds is None else f"{seconds * 1e6:,.1f}"


def _beside_target(ratio: float, target: float | None, style: str) -> str:
    if target is None:
        return style.format(ratio)
    return mark(f"{style.format(ratio)}, target {style.format(target)}", ratio >= target)


def _gain(result: ImageResult, peer_seconds: float | None, target: float | None) -> str:
    if result.fenc is None or peer_seconds is None:
        return ABSENT
    return _beside_target(peer_seconds / result.fenc.seconds, target, "{:.2f}x")


def _fenc_cells(result: ImageResult) -> dict[str, str]:
    columns = ("Steps", "Launches", "fenc us", "Copy GB/s", "Speed / copy's")
    fenc, targets, on_gpu = result.fenc, result.targets, result.device == "cuda"
    if fenc is None:
        return dict.fromkeys(columns, ABSENT)
    launches = str(fenc.launches)
    if on_gpu and targets.one_launch:
        launches = mark(f"{launches}, target 1", fenc.launches == 1)
    share = fenc.moved_bytes / fenc.seconds / fenc.copy_bytes_per_second
    cells = (
        str(len(fenc.steps)),
        launches,
        _microseconds(fenc.seconds),
        f"{fenc.copy_bytes_per_second / 1e9:,.0f}",
        _beside_target(share, targets.copy if on_gpu else None, "{:.0%}"),
    )
    return dict(zip(columns, cells, strict=True))


def _case_cells(result: ImageResult) -> dict[str, str]:
    return {
        "Case": result.name + (" (FAILED)" if result.errors else ""),
        "Input": "x".join(map(str, result.shape)),
    }


def speed_row(result: ImageResult) -> dict[str, str]:
    target = result.targets.eager if result.device == "cuda" else result.targets.onnxruntime
    return {
        **_case_cells(result),
        **_fenc_cells(result),
        "Peer us": _microseconds(result.peer_seconds),
        "Speed / peer's": _gain(result, result.peer_seconds, target),
    }


def compiled_row(result: ImageResult) -> dict[str, str]:
    return {
        **_case_cells(result),
        "torch.compile us": _microseconds(result.compiled_seconds),
        "Speed / torch.compile's": _gain(result, result.compiled_seconds, result.targets.compiled),
    }


def failure_rows(results: Sequence[ImageResult]) -> list[dict[str, str]]:
    return [
        {"Device": result.device, "Case": result.name, "Error": " ".join(error.split())}
        for result in results
        for error in result.errors
    ]


def render(results: Sequence[ImageResult]) -> str:
    text = METHOD
    for device, method in DEVICE_METHODS.items():
        chosen = [result for result in results if result.device == device]
        if chosen:
            title = f"{chosen[0].device_description}, beside {chosen[0].peer}"
            text += table(title, map(speed_row, chosen)) + method
    compiled = [result for result in results if result.device == "cuda" and result.targets.compiled]
    text += table("Beside torch.compile, in its default mode", map(compiled_row, compiled))
    return text + table("Failures", failure_rows(results))
