#include "import/reader.h"

#include "import/ascend_db/reader.h"
#include "import/recording/process_file.h"
#include "import/recording/reader.h"
#include "import/recording/tail.h"
#include "import/trace_json/reader.h"

namespace stepwatch {

void read_source(const Source& source, const ReadRequest& request, const ProfileSink& sink,
                 Warnings& warnings) {
  if (source.container == Container::kJson)
    return trace_json::read(source, request, sink, warnings);
  const auto read = source.container == Container::kDatabase ? ascend_db::read : recording::read;
  if (std::optional<Profile> profile = read(source, request, warnings)) sink(std::move(*profile));
}

std::vector<Whereabouts> read_whereabouts(const Source& source, Warnings& warnings) {
  std::vector<Whereabouts> processes;
  for (const Path& path : source.all_paths()) {
    try {
      processes.push_back(recording::read_tail(path, warnings));
    } catch (const Error& error) {
      if (!recording::has_vanished(path)) warnings.add(Problem::kUnreadableFile, error.what());
    }
  }
  return processes;
}

}  // namespace stepwatch
