#include "kernels/table/index.h"

#include <optional>

#include "base/status.h"
#include "kernels/table/hash_index.h"
#include "kernels/table/sorted_index.h"

namespace fenc {

absl::StatusOr<Index> BuildIndex(const Table& table, IndexKind kind, Device reader) {
  std::optional<Index> index;
  if (kind == IndexKind::kHash) {
    FENC_ASSIGN_OR_RETURN(index, BuildHashIndex(table));
  }
  if (!index) {
    FENC_ASSIGN_OR_RETURN(index, BuildSortedIndex(table, reader));
  }
  index->view.narrow = table.narrow;
  index->view.coder = table.coder;
  index->view.packs_text = table.packs_text;
  index->view.text_seed = table.text_seed;
  index->texts = table.texts;
  index->view.texts = table.texts.data();
  index->view.entry_bytes = index->entries.size();
  index->view.metadata_bytes = index->metadata.size();
  index->view.entries = index->entries.data();
  index->view.metadata = index->metadata.data();
  return *std::move(index);
}

}  // namespace fenc
