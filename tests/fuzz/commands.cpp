#include "commands.h"

#include <cstdlib>
#include <string>

#include "base/error.h"
#include "commands/registry.h"
#include "engine/runner.h"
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

engine::Request request_for(const std::string& command, Words options) {
  options["jobs"] = {"1"};
  return {command, std::move(options)};
}

/// Any exception but an Error is a finding, and so is let through.
void render(const std::string& command, Words options, const std::string& format) {
  options["format"] = {format};
  const engine::Request request = request_for(command, std::move(options));
  Warnings warnings;
  try {
    const auto result = engine::run_locally(commands::find(command), request, warnings);
    require(!result->to_string(engine::Presentation(request)).empty());
  } catch (const Error& refusal) {
    require(*refusal.what() != '\0');
  }
}

/// What was exported must be read again without any loss.
void export_and_read(Words options, const std::string& target) {
  const std::string output = scratch("export");
  fs::remove_all(output);
  options.insert({{"to", {target}}, {"output", {output}}});
  if (run("export", options) != engine::ExitStatus::kDone) return;
  require(run("summary", {{"path", {output}}, {"output", {scratch("summary")}}}) !=
          engine::ExitStatus::kInputLost);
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

engine::ExitStatus run(const std::string& command, Words options) {
  const engine::Request request = request_for(command, std::move(options));
  const engine::Command& found = commands::find(command);
  return engine::present(found, request, [&](Warnings& warnings) {
    return engine::run_locally(found, request, warnings);
  });
}

void run_some_command(const Path& input, std::uint8_t choice) {
  Words options = {{"path", {input}}, {"base", {input}}, {"new", {input}}, {"fail_above", {"5%"}}};
  if ((choice & 8) != 0) options["steps"] = {"1-2"};
  if ((choice & 16) != 0) options["as_range"] = {"^a"};
  if ((choice & 32) != 0) options["step_range"] = options["communication"] = {"^a"};
  if ((choice & 64) != 0) options["stretch"] = {"1"};
  switch (choice & 7) {
    case 0: return render("summary", options, "html");
    case 1: return render("summary", options, "json");
    case 2: return render("compare", options, "html");
    case 3: return export_and_read(options, "perfetto");
    case 4: return export_and_read(options, "ascend-db");
    default: return render("summary", options, "text");
  }
}

}  // namespace stepwatch
