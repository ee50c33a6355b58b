#include "import/file_head.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "import/stream/files.h"
#include "sqlite/database.h"

namespace stepwatch {

FileHead::FileHead(const InputPath& file) : file_(file), start_(start_of(file)) {}

const std::set<std::string>* FileHead::tables() const {
  if (is_database() && !std::exchange(has_looked_, true)) {
    try {
      tables_ = sqlite::Database::open_input(on_disk(file_)).tables();
    } catch (const Error&) {
      return nullptr;
    }
  }
  return tables_ ? &*tables_ : nullptr;
}

bool FileHead::is_database() const { return sqlite::has_signature(start()); }

bool FileHead::has_table(std::string_view name) const {
  return tables() != nullptr && tables()->contains(ascii_lowercase(name));
}

bool FileHead::has_table_like(std::string_view prefix) const {
  const auto is_like = [&](const std::string& table) { return table.starts_with(prefix); };
  return tables() != nullptr && std::ranges::any_of(*tables(), is_like);
}

}  // namespace stepwatch
