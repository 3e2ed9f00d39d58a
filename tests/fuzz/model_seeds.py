"""Small models that between them use every operator, and every setting of fenc.yaml."""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.e2e import image_cases, photo_models
from tests.e2e.image_graphs import (
    Graph,
    Sent,
    cast,
    crop,
    model_of,
    op,
    reshape,
    resize_by,
    resize_to,
    to_nchw,
    to_nhwc,
    transpose,
)
from tests.e2e.models import table_model, two_tables, with_table, written

SETTINGS = [
    'device: auto\nindex: "hash"\n',
    "duplicate_keys: last\n---\nunknown_keys: &anchor error\n",
    "{gpu_min_bytes: 65536, max_queue_delay: 1.5ms}",
    "max_queue_delay: !!str 500 µs",
    "newest_versions: 2",
    "pinned_versions: [2, 5]",
    "pinned_versions: &list\n  - 1\n  - *list\n",
]
MOST_BYTES = 4096  # As in scripts/fuzz.
ROWS = [None, 3]
PER_COLUMN = np.float32([0.5, 2, -1])


def ml(op_type, *operands, **attributes):
    return op(op_type, *operands, domain="ai.onnx.ml", **attributes)


def ints(*values):
    return np.int64(values)


def image_models():
    rng = np.random.default_rng(0)
    for kind in image_cases.KINDS.values():
        for axes in kind.axes:
            dtype = image_cases.pick(rng, *kind.types)
            shape = (1, kind.channels[axes % 2], *[(12, 6, 4)[axes - 1]] * axes)
            operator, rank = kind.draw(rng, dtype, shape), len(shape)
            yield model_of([operator], dtype, shape)
            wrapped = [to_nchw(rank), operator, to_nhwc(rank)]
            yield model_of(wrapped, dtype, [None, *shape[2:], shape[1]])
    normalise = [cast("float32"), op("Sub", PER_COLUMN), op("Div", PER_COLUMN), to_nchw()]
    pool = op("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
    for chain in (
        [resize_to(1, 8, 8, 3, mode="linear"), crop([1, 1], [7, 7], [1, 2]), *normalise, pool],
        [*normalise, op("Pad", ints(0, 0, 1, 1, 0, 0, 1, 1)), resize_by(1, 1, 2, 2), op("Relu")],
        [*normalise, op("SpaceToDepth", blocksize=2), op("Round"), cast("uint8"), op("Flatten")],
        [op("MaxPool", domain="com.ms.internal.nhwc", kernel_shape=[2, 2])],
    ):
        yield model_of(chain, "uint8", [1, None, None, 3])


def row_operators():
    for name in ("Abs", "Ceil", "Exp", "Floor", "Identity", "IsNaN", "Log", "Neg", "Sqrt", "Shape"):
        yield [op(name)]
    for name in ("Add", "Div", "Equal", "Max", "Min", "Mul", "Sub"):
        yield [op(name, PER_COLUMN), cast("int32"), op(name, np.int32(3))]
    for name in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"):
        yield [op(name, ints(1), keepdims=0)]
    for name in ("And", "Or"):
        yield [op("Less", PER_COLUMN), op("Not"), op(name, np.True_), op("Where", "X", PER_COLUMN)]
    for norm in ("MAX", "L1", "L2"):
        yield [ml("Normalizer", norm=norm)]
    encode = ml("LabelEncoder", keys_floats=[0.0, 1.0], values_floats=[5.0, 6.0], default_float=2.0)
    impute = ml("Imputer", imputed_value_floats=[1.0, 2.0, 3.0], replaced_value_float=np.nan)
    scale = ml("Scaler", offset=[1.0], scale=[1.0, 2.0, 3.0])
    one_hot = ml("OneHotEncoder", cats_int64s=[0, 1, 2], zeros=0)
    categories = ml("CategoryMapper", cats_int64s=[0, 1], cats_strings=["a", "b"])
    sizes = [op("Shape", start=0, end=2), op("Gather", ints(1, 0))]
    yield from [
        [impute, scale, encode, op("Concat", "X", axis=1), ml("Binarizer", threshold=0.5)],
        [ml("ArrayFeatureExtractor", ints(2, 0)), one_hot, reshape(-1, 6)],
        [crop([0], [1], [1]), encode, cast("int64"), categories, categories],
        [op("Clip", np.float32(0), np.float32(1)), op("Greater", PER_COLUMN)],
        [op("ArgMax", axis=1, keepdims=1, select_last_index=1)],
        [op("Gather", Sent("indices", np.int32([0])), axis=0)],
        [op("Gather", ints(2, -1), axis=1), scale],
        [op("Unsqueeze", ints(0, -1)), transpose(3, 1, 0, 2), op("Squeeze", ints(0))],
        [crop([-1, 2], [-9, 0], [0, 1], [-2, -1]), op("Flatten", axis=0)],
        [op("Reshape", Sent("sizes", ints(0)), allowzero=1)],
        [*sizes, op("ConstantOfShape", value=numpy_helper.from_array(np.int32([7])))],
        [op("Shape"), op("Gather", np.int64(0)), op("Range", np.int64(9), np.int64(2))],
        [op("ReduceSum", keepdims=0), op("Range", np.float32(40), np.float32(1.5))],
    ]


def old_opsets():
    for opset, operator in [
        (9, op("Slice", starts=[0], ends=[2], axes=[1])),
        (10, op("Pad", pads=[0, 1, 0, 1], value=1.0)),
        (10, op("Clip", min=0.0, max=1.0)),
        (10, op("Resize", np.float32([1, 2]), mode="linear")),
        (11, op("Unsqueeze", axes=[1])),
        (11, op("ReduceMean", axes=[0])),
    ]:
        yield model_of([operator], "float32", ROWS, opset)


def irregular_models():
    for operator in op("Split", ints(1, 2), axis=1), op("Split", axis=1, num_outputs=2):
        graph = Graph("float32", ROWS)
        graph.add(operator, "X", "Y")
        graph.nodes[-1].output.append("Z")
        graph.types["Z"] = graph.types["Y"]
        yield graph.model(outputs=("Y", "Z"))

    graph = Graph("float32", [None, None])
    graph.nodes.append(helper.make_node("Constant", [], ["rest"], value_ints=[-1, 1]))
    graph.extend([op("Shape"), crop([0], [1], [0]), op("Concat", "rest", axis=0)], "X", "sizes")
    graph.add(op("Reshape", "sizes"), "X", "Y")
    yield graph.model()

    for dtype in "float32", "float16", "float64", "int8", "int64", "uint64":
        model = model_of([op("Add", np.ones(3, dtype))], dtype, ROWS)
        constant = model.graph.initializer[0]
        constant.CopyFrom(helper.make_tensor(constant.name, constant.data_type, [3], [1, 2, 3]))
        yield model

    model = model_of([op("Add", PER_COLUMN)], "float32", ROWS)
    constant = model.graph.initializer[0]
    constant.ClearField("raw_data")
    constant.data_location = TensorProto.EXTERNAL
    for key, value in {"location": "data", "offset": "4", "length": "12"}.items():
        constant.external_data.add(key=key, value=value)
    yield model


def tables():
    yield two_tables()
    yield table_model(np.int16(range(40)), np.float64(range(40)))
    for keys in ["", "a", "eight by"], ["a", "a", "longer than a word"]:
        yield table_model(np.array(keys, object), np.array(keys, object))


def recommender_models():
    yield written("""g (int64[M] X, int64[K] at)
        => (int64[M] a, int64[N] b, int64[N, 2] c, float[N, 4] d) <int64 pad = {0}> {
        a = fenc.List(X, at)
        b = fenc.ListLength(X, at)
        c = fenc.ListPad <length = 2> (X, at, pad)
        d = fenc.ListCount <depth = 4> (X, at)
    }""")
    vectors = np.ones((2, 3), np.float32)
    for pool in "Identity(rows)", 'fenc.ListPool <mode = "max", most = 2> (rows, at, weights)':
        graph = written(f"""g (string[M] X, int32[K] at, float[M] weights) => (float[N, 3] Y) {{
            rows = fenc.Embedding(X)
            Y = {pool}
        }}""")
        yield with_table(
            graph, "rows", np.array(["a", "longer than a word"], object), vectors, vectors[0]
        )
    yield written("""g (int64[N, 2] X) => (int64[N, 2] Y, uint32[N, 2] Z) <int64[1] n = {9}> {
        text = Cast <to = 8> (X)
        Y = ai.onnx.contrib.StringToHashBucketFast(text, n)
        Z = com.microsoft.MurmurHash3(text)
    }""")


def mixtures(count):
    """Neighbours, types and shapes that changing one field at a time seldom reaches."""
    rng = np.random.default_rng(0)
    shapes = [None, [], [3], [0, 3], [None, None, 3], [None] * 4, [1, 3, 6, 3], [1] * 8 + [3]]
    chains = list(row_operators())
    kinds = [kind for name, kind in image_cases.KINDS.items() if not name.endswith("wide")]
    for _ in range(count):
        operators = []
        for _ in range(rng.integers(1, 4)):
            if rng.random() < 0.5:
                operators += image_cases.pick(rng, *chains)[: rng.integers(1, 4)]
                continue
            kind = image_cases.pick(rng, *kinds)
            operators.append(kind.draw(rng, "float32", (1, 3, 6, 3)))
            if rng.random() < 0.2:
                operators[-1].domain = "com.ms.internal.nhwc"
        dtype = image_cases.pick(rng, *["float32"] * 6, "uint8", "int64", "float16", "bool", object)
        shape = image_cases.pick(rng, *shapes, *shapes[5:7] * 2)
        model = model_of(operators, dtype, shape)
        if shape is not None and None not in shape and dtype is not object and rng.random() < 0.3:
            # A constant in the input's place, so that it all runs at load.
            model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, dtype), "X"))
        yield model


def seeds():
    yield from (f"#\n{text}".encode() for text in SETTINGS)
    chains = (model_of(chain, "float32", ROWS) for chain in row_operators())
    sources = image_models(), chains, old_opsets(), irregular_models(), tables(), mixtures(500)
    for model in itertools.chain(*sources, recommender_models(), photo_models.small_models()):
        if model.ByteSize() <= MOST_BYTES:
            yield model.SerializeToString()
