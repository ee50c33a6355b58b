#include "commands.h"

#include <cstdlib>
#include <string>

#include "app/compare.h"
#include "app/export.h"
#include "app/summary.h"
#include "base/error.h"
#include "fuzz.h"

namespace stepwatch {
namespace {

namespace fs = std::filesystem;

class ScratchFolder {
 public:
  ScratchFolder() : name_(fs::temp_directory_path() / "stepwatch-fuzz-XXXXXX") {
    require(::mkdtemp(name_.data()) != nullptr);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(name_, ignored);
  }

  Path path() const { return name_; }

 private:
  std::string name_;
};

/// Any exception but an Error is a finding, and so is let through.
template <class Options>
void render(std::unique_ptr<app::Result> (*make)(const Options&, Warnings&),
            const Options& options) {
  Warnings warnings;
  try {
    require(!make(options, warnings)->to_string(options.presentation).empty());
  } catch (const Error& refusal) {
    require(*refusal.what() != '\0');
  }
}

/// What was exported must be read again without any loss.
void export_and_read(const app::ExportOptions& options) {
  fs::remove_all(options.output);
  if (app::run_export(options) != app::ExitStatus::kDone) return;
  require(app::run_summary({{options.output}, {.jobs = 1}, {.output = scratch("summary")}}) !=
          app::ExitStatus::kInputLost);
}

}  // namespace

Path scratch(std::string_view name) {
  static const ScratchFolder folder;
  return folder.path() / name;
}

Path write_scratch(std::string_view name, std::string_view content) {
  write_text(scratch(name), [&](TextSink& sink) { sink.write(content); });
  return scratch(name);
}

void run_some_command(const Path& input, std::uint8_t choice) {
  app::Filters filters{.jobs = 1};
  if ((choice & 8) != 0) filters.steps = "1-2";
  if ((choice & 16) != 0) filters.as_range = {"^a"};
  switch (choice & 7) {
    case 0: return render(app::make_summary, {{input}, filters, {.format = "html"}});
    case 1: return render(app::make_summary, {{input}, filters, {.format = "json"}});
    case 2:
      return render(app::make_comparison, {input, input, "5%", {}, filters, {.format = "html"}});
    case 3: return export_and_read({{input}, "perfetto", scratch("export"), filters});
    case 4: return export_and_read({{input}, "ascend-db", scratch("export"), filters});
    default: return render(app::make_summary, {{input}, filters, {.format = "text"}});
  }
}

}  // namespace stepwatch
