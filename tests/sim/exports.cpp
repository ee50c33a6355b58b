#include "export/ascend_db/writer.h"
#include "export/perfetto/writer.h"
#include "sim/simulate.h"

namespace stepwatch::sim {
namespace {

constexpr Parts kExportedParts = {Part::kAnnotations, Part::kActivity};

}  // namespace

void write_ascend_db(const Run& run, const Path& folder) {
  ascend_db::Writer writer(folder);
  const auto sink = [&](Profile& profile) {
    return writer.add(profile, profile.origin.rank.value_or(0), [] {});
  };
  Warnings warnings;
  push(run, kExportedParts, sink, warnings, Library::kHccl);
  writer.finish();
}

void write_timeline(const Run& run, const Path& folder) {
  make_folder(folder);
  write_text(folder / "timeline.json", [&](TextSink& text) {
    // The clocks stay as skewed as they were.
    TimelineWriter writer(text, {}, false);
    const auto sink = [&](const Profile& profile) {
      return writer.add_profile(profile, profile.origin.rank.value_or(0), kTimeBase, {});
    };
    Warnings warnings;
    push(run, kExportedParts, sink, warnings);
    writer.finish();
  });
}

}  // namespace stepwatch::sim
