"""Spells fitted features in ONNX."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import pyarrow as pa
from onnx import helper, numpy_helper

from fenc import features as f
from fenc._fit import Features, grow, sources
from fenc._fit.counting import NULL_KEYS, Counts, is_list, item_type, open_counts
from fenc._fit.outline import Outline, need_of
from fenc._local import Model, Placement
from fenc._onnx import FLOAT64, INT64, ML, NULL_INTEGER, OPSETS, TEXT, Array, Builder, load_proto
from fenc._updates import as_datatype, as_vectors
from fenc.errors import InvalidInputError

FLOAT32, UINT64 = np.dtype(np.float32), np.dtype(np.uint64)
OWN, CONTRIB = "fenc", "ai.onnx.contrib"
_MAX_INLINE_BYTES = 1 << 20


@dataclass(frozen=True)
class Value:
    """A tensor with a place for each row or, if it has offsets, for each item of their lists."""

    tensor: str
    dtype: np.dtype[Any]
    offsets: str | None = None
    width: int | None = None  # Of its second axis, if it has one.


class Writer(Builder):
    def __init__(
        self,
        features: Features,
        outline: Outline,
        schema: pa.Schema,
        counts: Counts,
        converter: Executor,
    ) -> None:
        super().__init__([*outline.columns, *outline.vocabularies.values()])
        self._outline, self._counts = outline, counts
        self._outputs: list[onnx.ValueInfoProto] = []
        self._metadata = {grow.VOCABULARIES_KEY: grow.describe(outline.vocabularies)}
        # A table is converted while DuckDB counts the next, and is copied into the model only once.
        self._converter = converter
        self._tables: dict[int, dict[str, Future[onnx.TensorProto]]] = {}  # By its node's place.
        self._external: dict[str, Array] = {}
        self._offsets: dict[str, str] = {}
        self._made: dict[object, Value] = {}
        self._name = ""  # Of the feature in hand.
        self._taken |= set(features)
        self._columns = {field.name: self._add_input(field.name, field.type) for field in schema}

    def _declare(self, name: str, dtype: np.dtype[Any], *shape: str | int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    def _add_input(self, column: str, kind: pa.DataType) -> Value:
        items, outline = item_type(kind), self._outline
        if items == pa.binary() and column not in outline.numbers:
            dtype = TEXT
        elif not pa.types.is_integer(items) and not pa.types.is_floating(items):
            wanted = "numbers" if column in outline.numbers else "text or integers"
            found = "text" if items == pa.binary() else "only nulls" if items == pa.null() else kind
            raise InvalidInputError(f"column {column!r} holds {found}, not {wanted}; cast it")
        elif column in outline.keys:
            dtype = UINT64 if items == pa.uint64() else INT64
        else:
            dtype = FLOAT32 if items == pa.float32() else FLOAT64
        if column in outline.keys:
            self._metadata[f"fenc.null.{column}"] = json.dumps(
                NULL_KEYS[items if dtype != INT64 else pa.int64()]
            )
        owner = outline.weighted.get(column, column)
        self._inputs.append(
            self._declare(column, dtype, f"{owner}.items" if is_list(kind) else "N")
        )
        if is_list(kind) and owner not in self._offsets:
            self._offsets[owner] = self.unique(f"{owner}_offsets")
            self._inputs.append(self._declare(self._offsets[owner], INT64, "N + 1"))
        return Value(column, dtype, self._offsets[owner] if is_list(kind) else None)

    def _refuse(self, why: str) -> InvalidInputError:
        return InvalidInputError(f"feature {self._name!r}: {why}")

    def _tensor(self, array: Array | pa.ChunkedArray) -> onnx.TensorProto:
        if isinstance(array, pa.ChunkedArray) and item_type(array.type) == pa.binary():
            tensor = onnx.TensorProto(data_type=onnx.TensorProto.STRING, dims=[len(array)])
            tensor.string_data.extend(np.asarray(array.cast(pa.large_binary())).tolist())
            return tensor
        array = np.ascontiguousarray(array)
        if array.nbytes <= _MAX_INLINE_BYTES:
            return numpy_helper.from_array(array)
        name = f"fenc-table-{secrets.token_hex(8)}.bin"
        self._external[name] = array
        tensor = onnx.TensorProto(
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            dims=array.shape,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        tensor.external_data.add(key="location", value=name)
        tensor.external_data.add(key="checksum", value=hashlib.sha1(array.data).hexdigest())
        return tensor

    def _table(
        self, op_type: str, name: str, column: Value, keys: Any, values: Array, default: Array
    ) -> str:
        """Updates name a table by its node."""
        given = column.tensor
        if column.dtype == UINT64:
            given, keys = self.cast(given, INT64), np.asarray(keys, UINT64).view(INT64)
        found = self.add(op_type, given, domain=OWN if op_type == "Embedding" else ML)
        self._nodes[-1].name = name
        keys = keys if column.dtype == TEXT else np.asarray(keys, INT64)
        self._tables[len(self._nodes) - 1] = {
            f"{part}_tensor": self._converter.submit(self._tensor, array)
            for part, array in {"keys": keys, "values": values, "default": default}.items()
        }
        return found

    def _numbers(self, source: str | f.Feature) -> Value:
        """As FP64, with NaN for a null."""
        if not isinstance(source, str):
            return self.value_of(source)
        column = self._columns[source]
        if column.dtype != INT64:
            return replace(column, tensor=self.cast(column.tensor, FLOAT64), dtype=FLOAT64)
        marked = column.tensor if source in self._outline.keys else self.mark_nulls(column.tensor)
        is_null = self.add("Equal", marked, self.constant(NULL_INTEGER, INT64))
        return replace(
            column,
            tensor=self.add("Where", is_null, np.nan, self.cast(marked, FLOAT64)),
            dtype=FLOAT64,
        )

    def _hash(self, tensor: str, dtype: np.dtype[Any], buckets: int) -> str:
        text = tensor if dtype == TEXT else self.cast(tensor, TEXT)
        return self.add(
            "StringToHashBucketFast", text, self.constant([buckets], INT64), domain=CONTRIB
        )

    def _hash_column(self, name: str, buckets: int) -> str:
        column = self._columns[name]
        return self._hash(column.tensor, column.dtype, buckets)

    def _vocabulary(self, feature: f.Vocabulary) -> Value:
        column, buckets = self._columns[feature.column], feature.unknown_buckets
        keys = self._counts.commonest(feature.column, feature.min_count, feature.max_size)["key"]
        if len(keys) == 0:
            keys = pa.chunked_array([], pa.binary() if column.dtype == TEXT else pa.int64())
        name, default = self._outline.vocabularies[feature], np.array([0 if buckets else -1], INT64)
        code = self._table(
            "LabelEncoder", name, column, keys, buckets + np.arange(len(keys), dtype=INT64), default
        )
        if buckets > 1:
            is_unknown = self.add("Equal", code, self.constant(0, INT64))
            code = self.add("Where", is_unknown, self._hash_column(feature.column, buckets), code)
        return Value(code, INT64, column.offsets)

    def _cross(self, feature: f.Cross) -> Value:
        if any(self._columns[column].offsets for column in feature.columns):
            raise self._refuse("a Cross cannot take lists")
        mixed, *rest = (self._hash_column(column, 2**63 - 1) for column in feature.columns)
        for hashed in rest:
            mixed = self.add("Add", self.add("Mul", mixed, self.constant(1_000_003, INT64)), hashed)
        return Value(self._hash(mixed, INT64, feature.buckets), INT64)

    def _log(self, feature: f.Log) -> Value:
        x = self._numbers(feature.column)
        magnitude = self.add("Log", self.add("Add", self.add("Abs", x.tensor), 1.0))
        return replace(x, tensor=self.add("Mul", self.add("Sign", x.tensor), magnitude))

    def _standardize(self, feature: f.Standardize) -> Value:
        x, need = self._numbers(feature.source), need_of(feature)
        assert need is not None
        mean, deviation = self._counts.mean_and_deviation(need)
        scaled = self.add("Div", self.add("Sub", x.tensor, mean), deviation or 1.0)
        return replace(x, tensor=self.add("Where", self.add("IsNaN", scaled), 0.0, scaled))

    def _bins(self, feature: f.QuantileBins) -> Value:
        x, axis = self._numbers(feature.column), self.constant([1], INT64)
        edges = self._counts.edges(feature.column, feature.bins)
        reached = self.add(
            "Squeeze", self.edges_reached(self.add("Unsqueeze", x.tensor, axis), edges), axis
        )
        bins = self.add(
            "Where", self.add("IsNaN", x.tensor), self.constant(feature.bins, INT64), reached
        )
        return Value(bins, INT64, x.offsets)

    def _embedding(self, feature: f.Embedding) -> Value:
        datatype = (
            "FP16" if str(getattr(feature.vectors, "dtype", "")).endswith("float16") else "FP32"
        )
        vectors = as_vectors(datatype, f"feature {self._name!r}: its vectors", feature.vectors)
        rows = feature.source.buckets if isinstance(feature.source, f.Hash) else len(feature.keys)
        if vectors.ndim != 2 or len(vectors) != rows:
            raise self._refuse(
                f"its vectors are {vectors.shape}; expected a row for each of {rows}"
            )
        if isinstance(feature.source, f.Hash):
            source = self.value_of(feature.source)
            self._constants.append(self._tensor(vectors))
            self._constants[-1].name = self.unique(f"{self._name}_vectors")
            picked = self.add("Gather", self._constants[-1].name, source.tensor)
        else:
            source = self._columns[feature.source]
            if np.ndim(feature.unknown) > 0 and np.shape(feature.unknown) != vectors.shape[1:]:
                raise self._refuse(f"unknown must be one number, or {vectors.shape[1]}")
            key_type = {TEXT: "BYTES", UINT64: "UINT64", INT64: "INT64"}[source.dtype]
            keys: Any = as_datatype(key_type, f"{self._name}.keys", feature.keys)
            if source.dtype == TEXT:
                if not all(isinstance(key, str | bytes) for key in keys):
                    raise self._refuse("its column is text, but not all its keys are")
                keys = pa.chunked_array([pa.array(keys, pa.large_binary())])
            unknown = np.full(vectors.shape[1], feature.unknown, vectors.dtype)
            picked = self._table("Embedding", self._name, source, keys, vectors, unknown)
        return Value(picked, vectors.dtype, source.offsets, vectors.shape[1])

    def _lists(self, feature: f.List | f.Counts | f.Pool | f.Length) -> Value:
        items = (
            self._columns[feature.column]
            if isinstance(feature, f.Length)
            else self._as_output(self._numbers(feature.source))
        )
        weights = getattr(feature, "weights", None)
        factors = [] if weights is None else [self._numbers(weights)]
        if any(value.offsets is None for value in [items, *factors]) or items.offsets is None:
            raise self._refuse(
                f"{type(feature).__name__} takes lists, but its column has one value a row"
            )
        operands = [items.tensor, items.offsets, *(factor.tensor for factor in factors)]
        if isinstance(feature, f.Length):
            return Value(self.add("ListLength", *operands, domain=OWN), INT64)
        if isinstance(feature, f.Pool):
            kept: dict[str, Any] = {"most": int(feature.most)} if feature.most else {}
            pooled = self.add(
                "ListPool", *operands, domain=OWN, mode=feature.mode, keep=feature.keep, **kept
            )
            return replace(items, tensor=pooled, offsets=None)
        if isinstance(feature, f.Counts):
            codes = feature.source
            depth = int(
                codes.buckets
                if isinstance(codes, f.Hash)
                else codes.unknown_buckets + (codes.max_size or 0)
            )
            return Value(
                self.add("ListCount", *operands, domain=OWN, depth=depth), FLOAT32, width=depth
            )
        padding = (
            (-1 if items.dtype == INT64 else 0) if feature.padding is None else feature.padding
        )
        if items.dtype == INT64 and not float(padding).is_integer():
            raise self._refuse(f"its padding is {padding}, but its items are codes")
        padded = self.add(
            "ListPad",
            *operands,
            self.constant(padding, items.dtype),
            domain=OWN,
            length=int(feature.length),
            keep=feature.keep,
            side=feature.side,
        )
        return Value(padded, items.dtype, width=int(feature.length))

    def _make(self, feature: f.Feature) -> Value:
        match feature:
            case f.Vocabulary():
                return self._vocabulary(feature)
            case f.Hash():
                offsets = self._columns[feature.column].offsets
                return Value(self._hash_column(feature.column, feature.buckets), INT64, offsets)
            case f.Cross():
                return self._cross(feature)
            case f.Log():
                return self._log(feature)
            case f.Standardize():
                return self._standardize(feature)
            case f.QuantileBins():
                return self._bins(feature)
            case f.Embedding():
                return self._embedding(feature)
            case _:
                return self._lists(feature)

    def value_of(self, feature: f.Feature) -> Value:
        """Features that share a Vocabulary or an Embedding share its table."""
        if not isinstance(feature, f.Vocabulary | f.Embedding):
            return self._make(feature)
        if feature not in self._made:
            self._made[feature] = self._make(feature)
        return self._made[feature]

    def _as_output(self, value: Value) -> Value:
        if value.dtype != FLOAT64:
            return value
        return replace(value, tensor=self.cast(value.tensor, FLOAT32), dtype=FLOAT32)

    def _joined(self, name: str, members: dict[str, Value]) -> Value:
        values = list(members.values())
        if not values or any(value.offsets or value.dtype != values[0].dtype for value in values):
            raise InvalidInputError(
                f"the features of {name!r} must be of one type, and none a list of any length"
            )
        axis = self.constant([1], INT64)
        parts = [
            value.tensor if value.width else self.add("Unsqueeze", value.tensor, axis)
            for value in values
        ]
        return Value(
            self.add("Concat", *parts, axis=1),
            values[0].dtype,
            width=sum(value.width or 1 for value in values),
        )

    def add_output(self, name: str, given: f.Feature | Mapping[str, f.Feature]) -> None:
        members = {}
        for self._name, feature in given.items() if isinstance(given, Mapping) else [(name, given)]:
            members[self._name] = self._as_output(self.value_of(feature))
        value = self._joined(name, members) if isinstance(given, Mapping) else members[name]
        tensor = value.tensor
        if value.offsets:  # It checks the offsets, and shows which are this output's.
            tensor = self.add("List", tensor, value.offsets, domain=OWN)
        # An output cannot have an input's name, but its column can.
        port = self.unique(f"{name}_encoded") if name in self._columns else name
        self._nodes.append(
            helper.make_node("Identity", [tensor], [port], self.unique(f"{port}_output"))
        )
        first = f"{value.offsets}.items" if value.offsets else "N"
        self._outputs.append(
            self._declare(port, value.dtype, first, *([value.width] if value.width else []))
        )
        names = [
            f"{member}_{i}" if (part.width or 1) > 1 else member
            for member, part in members.items()
            for i in range(part.width or 1)
        ]
        self._metadata[f"fenc.columns.{port}"] = json.dumps(names)

    def load(self, placement: Placement) -> Model:
        domains = {node.domain: 1 for node in self._nodes} | OPSETS
        model = helper.make_model(
            helper.make_graph([], "features", self._inputs, self._outputs, self._constants),
            ir_version=9,
            opset_imports=[helper.make_opsetid(*opset) for opset in domains.items()],
            producer_name="fenc",
        )
        model.graph.node.extend(self._nodes)
        while self._tables:
            place, tensors = self._tables.popitem()
            for name, tensor in tensors.items():
                added = model.graph.node[place].attribute.add(
                    name=name, type=onnx.AttributeProto.TENSOR
                )
                added.t.CopyFrom(tensor.result())
        helper.set_model_props(model, self._metadata)
        return load_proto(model, None, placement, self._external)


def fit_model(features: Features, data: Any, placement: Placement) -> Model:
    outline = Outline.of(features)
    with (
        ThreadPoolExecutor(1) as converter,
        open_counts(outline.needs, placement.threads) as counts,
    ):
        schema = sources.count(data, list(outline.columns), counts, placement.threads)
        writer = Writer(features, outline, schema, counts, converter)
        for name, given in features.items():
            writer.add_output(name, given)
    return writer.load(placement)
