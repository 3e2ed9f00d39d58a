// Hands an OutputFrame to Arrow's C data interface. A consumer may move a column out and release it
// at any time, so each owns what it points to.

#include <utility>

#include "frames/column.h"
#include "frames/output_frame.h"

namespace fenc::frames {
namespace {

// What an exported ArrowSchema or ArrowArray points to.
template <typename Arrow>
struct Owned {
  ~Owned() {
    for (Arrow& child : children) {
      if (child.release != nullptr) child.release(&child);
    }
  }

  Arrow** ListChildren() {
    for (Arrow& child : children) child_list.push_back(&child);
    return child_list.data();
  }

  static void Release(Arrow* arrow) {
    delete static_cast<Owned*>(arrow->private_data);
    arrow->release = nullptr;
  }

  std::vector<Arrow> children;
  std::vector<Arrow*> child_list;
  std::string name;
  std::vector<HostBuffer> memory;
  std::vector<const void*> buffers = {nullptr};  // The first would mark nulls.
};

ArrowSchema MakeSchema(const char* format, const std::string& name,
                       std::vector<ArrowSchema> children = {}) {
  auto* owned = new Owned<ArrowSchema>{.children = std::move(children), .name = name};
  return {.format = format,
          .name = owned->name.c_str(),
          .flags = ARROW_FLAG_NULLABLE,
          .n_children = std::ssize(owned->children),
          .children = owned->ListChildren(),
          .release = Owned<ArrowSchema>::Release,
          .private_data = owned};
}

ArrowArray MakeArray(int64_t rows, std::vector<HostBuffer> memory,
                     std::vector<ArrowArray> children = {}) {
  auto* owned = new Owned<ArrowArray>{.children = std::move(children), .memory = std::move(memory)};
  for (const HostBuffer& buffer : owned->memory) owned->buffers.push_back(buffer.data());
  return {.length = rows,
          .n_buffers = std::ssize(owned->buffers),
          .n_children = std::ssize(owned->children),
          .buffers = owned->buffers.data(),
          .children = owned->ListChildren(),
          .release = Owned<ArrowArray>::Release,
          .private_data = owned};
}

HostBuffer PackBits(const HostBuffer& bytes) {
  std::vector<uint8_t> bits(bytes.size() / 8 + 1);
  const auto* flags = bytes.data<uint8_t>();
  for (int64_t i = 0; i < bytes.size(); ++i) bits[i / 8] |= (flags[i] != 0 ? 1 : 0) << (i % 8);
  return HostBuffer::Of(std::move(bits));
}

const char* FormatOf(const TextColumn& text) {
  if (text.is_large) return text.is_utf8 ? "U" : "Z";
  return text.is_utf8 ? "u" : "z";
}

std::pair<ArrowSchema, ArrowArray> ExportCells(const Output& output, int64_t column,
                                               const std::string& name) {
  if (output.datatype == DataType::kBytes) {
    const TextColumn& text = output.texts[column];
    return {MakeSchema(FormatOf(text), name), MakeArray(output.cells, {text.offsets, text.bytes})};
  }
  const int64_t bytes = output.cells * SizeOf(output.datatype);
  const HostBuffer values = output.values.Part(column * bytes, bytes);
  return {
      MakeSchema(ArrowFormatOf(output.datatype), name),
      MakeArray(output.cells, {output.datatype == DataType::kBool ? PackBits(values) : values})};
}

}  // namespace

void OutputFrame::Export(ArrowSchema& schema, ArrowArray& array) const {
  std::vector<ArrowSchema> fields;
  std::vector<ArrowArray> columns;
  for (const Output& output : outputs) {
    for (int64_t i = 0; i < std::ssize(output.names); ++i) {
      const bool is_list = output.list_offsets.size() > 0;
      auto [field, column] = ExportCells(output, i, is_list ? "item" : output.names[i]);
      fields.push_back(
          is_list ? MakeSchema(output.cells > INT32_MAX ? "+L" : "+l", output.names[i], {field})
                  : field);
      columns.push_back(is_list ? MakeArray(rows, {output.list_offsets}, {column}) : column);
    }
  }
  schema = MakeSchema("+s", "", std::move(fields));
  array = MakeArray(rows, {}, std::move(columns));
}

}  // namespace fenc::frames
