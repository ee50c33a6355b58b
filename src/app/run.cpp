#include "app/run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "app/installation.h"
#include "base/error.h"
#include "base/units.h"
#include "format/environment.h"
#include "format/launch.h"
#include "output/console.h"

namespace stepwatch::app {
namespace {

namespace fs = std::filesystem;

void set(const char* variable, const std::string& value) { ::setenv(variable, value.c_str(), 1); }

void set_max_size(const std::string& text) {
  if (text.empty()) return;
  const auto bytes = parse_bytes(text);
  if (!bytes || *bytes < environment::kLeastMaxSize) {
    throw UsageError(fmt::format("--max-size takes 1MiB or more, like 200MiB, not '{}'", text));
  }
  set(environment::kMaxSize, std::to_string(*bytes));
}

void set_domains(const char* variable, const std::vector<std::string>& lists) {
  if (lists.empty()) return;
  std::string lines;
  for (const std::string& list : lists) {
    // The whole is a name too, for the domain that has a comma in it.
    std::string split = list;
    std::ranges::replace(split, ',', '\n');
    lines += split == list ? list + '\n' : fmt::format("{}\n{}\n", split, list);
  }
  set(variable, lines);
}

/// Every Python then imports our sitecustomize, which waits for torch and runs the user's own.
void hook_into_python() {
  const std::string folder = find_python_hook();
  if (folder.empty() || folder.find(':') != std::string::npos) {
    return print_note("--torch has no effect: its Python hook is missing, or has ':' in its path");
  }
  const std::string_view others = environment::get("PYTHONPATH");
  set("PYTHONPATH", others.empty() ? folder : fmt::format("{}:{}", folder, others));
}

void inject_recorder() {
  const Path library = find_recorder();
  if (library.empty()) {
    return print_note("libstepwatch.so is not installed here, so NVTX and MSTX are not recorded");
  }
  for (const char* variable : {environment::kNvtxTool, environment::kMstxTool}) {
    const std::string_view present = environment::get(variable);
    if (present.empty() || environment::is_recorder(present)) {
      set(variable, library);
    } else {
      print_note(fmt::format("{} stays with {}, so its calls go there", variable, present));
    }
  }
}

/// A job must run even if it cannot be recorded.
void prepare_recording(const Path& folder, bool watches_torch) {
  try {
    make_folder(folder);
    if (::access(folder.c_str(), W_OK | X_OK) != 0) {
      throw Error(folder, "cannot write: " + std::generic_category().message(errno));
    }
    set(environment::kFolder, fs::canonical(folder));
    set(environment::kRunId, environment::choose_run_id());
    launch::begin(/*outlasts_exec=*/true);
    inject_recorder();
    if (watches_torch) hook_into_python();
  } catch (const std::exception& error) {
    print_note(fmt::format("{}; the command runs without being recorded", error.what()));
  }
}

}  // namespace

ExitStatus run_recorded(const RunOptions& options) {
  const Outcome prepared = run_command([&](Warnings&) {
    if (options.command.empty()) throw UsageError("there is no command: add -- COMMAND");
    if (options.folder.empty()) throw UsageError("-o needs the name of a folder");
    set_max_size(options.max_size);
    set_domains(environment::kDomainInclude, options.domain_include);
    set_domains(environment::kDomainExclude, options.domain_exclude);
    if (!options.level.empty()) set(environment::kLevel, options.level);
    prepare_recording(options.folder, options.watches_torch);
  });
  return prepared.status == ExitStatus::kDone ? become(options.command) : prepared.status;
}

}  // namespace stepwatch::app
