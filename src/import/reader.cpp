#include "import/reader.h"

#include "import/ascend_db/reader.h"
#include "import/trace_json/reader.h"

namespace stepwatch {

void read_source(const Source& source, const ReadRequest& request, const ProfileSink& sink,
                 Warnings& warnings) {
  const auto read = source.container == Container::kDatabase ? ascend_db::read : trace_json::read;
  if (std::optional<Profile> profile = read(source, request, warnings)) sink(std::move(*profile));
}

}  // namespace stepwatch
