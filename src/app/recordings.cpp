#include "app/recordings.h"

#include "app/loader.h"
#include "base/error.h"
#include "import/discover.h"

namespace stepwatch::app {

std::vector<Source> find_recordings(const InspectOptions& options, bool keeps_silent,
                                    Warnings& warnings) {
  std::vector<Source> sources = discover_run(options.paths, {options.run, keeps_silent}, warnings);
  const bool has_profiles = std::erase_if(sources, [](const Source& source) {
                              return source.container != Container::kRecording;
                            }) > 0;
  if (!sources.empty()) return sources;
  if (warnings.lost_input()) throw Error(describe(options.paths), "no recording could be read");
  throw Error(describe(options.paths),
              has_profiles ? "no recording found; for other profiles, use `stepwatch summary`"
                           : "no recording found; a process makes one at its first annotation");
}

}  // namespace stepwatch::app
