#include "runtime/recorder/host/library.h"

#include <link.h>

namespace stepwatch::recorder {

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  ::dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* list) {
        static_cast<decltype(paths)*>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

std::string find_loaded_library(std::string_view name) {
  for (const std::string& path : loaded_libraries()) {
    if (std::string_view(path).substr(path.rfind('/') + 1).starts_with(name)) return path;
  }
  return {};
}

}  // namespace stepwatch::recorder
