#include "import/file_head.h"

#include "base/error.h"
#include "base/text.h"
#include "sqlite/database.h"

namespace stepwatch {

FileHead::FileHead(const InputPath& file) : path_(file.name), start_(read_start(file, 256)) {
  if (!is_database()) return;
  try {
    tables_ = sqlite::Database::open_input(file).tables();
  } catch (const Error&) {
    is_damaged_ = true;
  }
}

bool FileHead::is_database() const { return sqlite::has_signature(start_); }

bool FileHead::has_table(std::string_view name) const {
  return tables_.contains(ascii_lowercase(name));
}

}  // namespace stepwatch
