#include "python/native/updates.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/status.h"
#include "engine/updates/stored_model.h"
#include "engine/updates/writer.h"
#include "python/native/arrays.h"
#include "python/native/errors.h"

namespace fenc::python {
namespace {

Literal CopyOf(const TensorView& view) {
  const Shape shape(view.shape.begin(), view.shape.end());
  const auto* bytes = static_cast<const char*>(view.data);
  if (!view.indexed)
    return {{view.datatype, shape}, HostBuffer::Of(std::vector(bytes, bytes + view.bytes))};
  std::vector<std::string_view> strings(Product(shape));
  std::ranges::transform(std::span(static_cast<const Text*>(view.data), strings.size()),
                         strings.begin(), ViewOf);
  return Literal::Texts(strings, shape);
}

nb::object ToArray(const Literal& list) {
  const bool is_text = list.type.dtype == DataType::kBytes;
  const HostBuffer raw =
      is_text ? OrRaise(JoinTexts(list.values<Text>(), BytesOf(list))) : list.data;
  return ToNumpy(OrRaise(Tensor::FromRaw("", list.type.dtype, {list.size()},
                                         {raw.data<char>(), raw.data<char>() + raw.size()})));
}

// Its name, the datatypes of its keys and its values, and the shape of one value.
nb::tuple Describe(const UpdateWriter& writer, const std::optional<std::string>& name) {
  const std::vector<UpdatableTable>& tables = writer.tables();
  const absl::StatusOr<const UpdatableTable*> found =
      FindTable(tables, name.value_or(tables.size() == 1 ? tables[0].name : ""));
  if (!found.ok())
    Raise(Invalid(found.status().message(), tables.empty() ? "" : "; name one with table="));
  const UpdatableTable& table = **found;
  return nb::make_tuple(table.name,
                        NameOf(table.has_unsigned_keys ? DataType::kUint64 : table.key_type),
                        NameOf(table.value_type.dtype),
                        std::vector(table.value_type.shape.begin(), table.value_type.shape.end()));
}

// Each table comes with the arrays "keys", "values" and "deleted", in that order.
int64_t Write(UpdateWriter& writer, const std::vector<std::pair<std::string, nb::dict>>& tables,
              const std::optional<std::string>& after) {
  const nb::object as_it_is =
      nb::cpp_function([](nb::handle, nb::handle value) { return nb::borrow(value); });
  std::vector<TableChanges> changes;
  for (const auto& [name, arrays] : tables) {
    const Inputs inputs(arrays, as_it_is);
    const std::span<const TensorView> lists = inputs.tensors();
    changes.push_back({name, {CopyOf(lists[0]), CopyOf(lists[1])}, CopyOf(lists[2])});
  }
  return WithoutGil([&] { return writer.Write(std::move(changes), after); });
}

// The id and the number of the last update, and each table's keys and highest value ever.
nb::tuple Read(const UpdateWriter& writer, const std::vector<std::string>& names) {
  const StoredModel model = WithoutGil([&] { return StoredModel::Read(writer.model_file()); });
  nb::list tables;
  for (const std::string& name : names) {
    const UpdatableTable& table = *OrRaise(FindTable(model.log.tables(), name));
    const auto highest = model.highest_values.find(name);
    tables.append(nb::make_tuple(
        ToArray(EntriesOf(table, model.graph).keys),
        highest != model.highest_values.end() ? std::optional(highest->second) : std::nullopt));
  }
  return nb::make_tuple(model.log.position().id, model.log.position().number, tables);
}

}  // namespace

void DefineUpdates(nb::module_& module) {
  nb::class_<UpdateWriter>(module, "UpdateWriter")
      .def("__init__",
           [](UpdateWriter* writer, const nb::bytes& given) {
             const std::string path(given.c_str(), given.size());
             new (writer) UpdateWriter(WithoutGil([&] {
               absl::StatusOr<UpdateWriter> opened = UpdateWriter::Open(path);
               return opened.ok() ? opened : Annotate(opened.status(), Printable(path));
             }));
           })
      .def_prop_ro(
          "file", [](const UpdateWriter& writer) { return nb::bytes(writer.model_file().c_str()); })
      .def("table", Describe, nb::arg().none())
      .def("write", Write, nb::arg(), nb::arg().none())
      .def("compact_if_due",
           [](const UpdateWriter& writer) { WithoutGil([&] { return writer.CompactIfDue(); }); })
      .def("compact",
           [](const UpdateWriter& writer) {
             WithoutGil([&] { return Compact(writer.model_file()); });
           })
      .def("read", Read);
}

}  // namespace fenc::python
