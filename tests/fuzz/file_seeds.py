"""CSV, .npy, image and delta files, each after the two bytes that file_fuzzer.cc reads first."""

import json
import struct
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image

TEXTS = [
    "key,value\n1,2.5\n-7,1e3\n1,nan\n",
    '\ufeffA title\r\n\r\nkey;value\r\n"a;""b""";1,5\r\n;\r\n007; -inf \r\n',
    "key\tvalue_0\tvalue_1\ntrue\t1\t\n0\t1,000.5\t18446744073709551615\n",
    "0,1,2\n65504,0.1,9007199254740993\n",
    'key\n1\n"2\n"\n',
]
ARRAYS = [
    np.arange(6, dtype=">i4").reshape(2, 3),
    np.asfortranarray(np.ones((2, 3, 2), "float16")),
    np.array(True),
    np.zeros((0, 4)),
    np.array(["a", "é€𝄞"]),
    np.array([b"ab", b""]),
]


def arrays():
    for number, array in enumerate(ARRAYS):
        file = BytesIO()
        np.lib.format.write_array(file, array, version=(1 + number % 3, 0))
        yield file.getvalue()


def images():
    picture = Image.fromarray(np.arange(6 * 9 * 3, dtype="uint8").reshape(6, 9, 3))
    rotated = Image.Exif()
    rotated[ExifTags.Base.Orientation] = 6
    for mode, codec, options in [
        *((mode, "PNG", {}) for mode in ("1", "L", "LA", "RGBA")),
        ("I;16", "PNG", {"transparency": 5}),
        ("P", "PNG", {"transparency": 0, "bits": 2}),
        ("RGB", "PNG", {"exif": rotated, "compress_level": 0}),
        *((mode, "JPEG", {"optimize": True}) for mode in ("L", "CMYK")),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "JPEG", {"exif": rotated, "restart_marker_blocks": 1}),
        ("RGB", "WEBP", {"exif": rotated}),
        ("RGBA", "WEBP", {"lossless": True}),
    ]:
        file = BytesIO()
        source = picture.convert("L") if mode == "I;16" else picture
        source.convert(mode).save(file, codec, **options)
        yield file.getvalue()


def deltas():
    """Of one key, one value and one deleted key. The fuzzer adds the checksum."""
    text, number, vector = (
        ("BYTES", [1], b"\1\0\0\0a"),
        ("INT64", [1], bytes(8)),
        ("FP16", [1, 2], bytes(4)),
    )
    for tensors in (text, number, text), (number, text, number), (number, vector, number):
        table = {"name": "t"} | {
            role: {"datatype": datatype, "shape": shape, "bytes": len(data)}
            for role, (datatype, shape, data) in zip(
                ["keys", "values", "deleted"], tensors, strict=True
            )
        }
        parts = {"lineage": "a", "number": 1, "previous": "a", "time_us": 1, "tables": [table]}
        header = json.dumps(parts).encode()
        yield (
            b"FENCDLTA"
            + struct.pack("<II", 1, len(header))
            + header
            + b"".join(t[2] for t in tensors)
        )


def seeds():
    texts = [text.encode() for text in TEXTS]
    readers = {b"r": texts, b"t": texts, b"a": arrays(), b"i": images(), b"m": images()}
    readers[b"d"] = deltas()
    for reader, files in readers.items():
        for file in files:
            for options in 0, 54, 133, 218:
                yield reader + bytes([options]) + file
