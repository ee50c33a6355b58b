#include "cli/subcommand.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <system_error>

#include "base/error.h"
#include "base/units.h"
#include "cli/installation.h"
#include "format/environment.h"
#include "format/launch.h"
#include "output/console.h"

namespace stepwatch::cli {
namespace {

namespace fs = std::filesystem;

constexpr Option kRecordInto{.flags = "-o,--output",
                             .kind = Kind::kPath,
                             .placeholder = "DIR",
                             .help = "The folder to record into",
                             .is_required = true};
constexpr Option kTorch{
    .flags = "--torch",
    .kind = Kind::kFlag,
    .help = "Record a PyTorch job's steps, phases and collectives without changing its code"};
constexpr Option kNccl{.flags = "--nccl",
                       .kind = Kind::kFlag,
                       .help = "Time each kernel of NCCL 2.27 or later, as its profiler plugin"};
constexpr Option kHccl{.flags = "--hccl",
                       .kind = Kind::kFlag,
                       .help = "Time each operation of HCCL under torch_npu, by preloading MSPTI"};
constexpr Option kFirstLevel{
    .flags = "--level", .help = "How much to record [default: ranges]", .choices = kLevelChoices};
constexpr Option kMaxSize{
    .flags = "--max-size",
    .placeholder = "SIZE",
    .help =
        "The most disk space for each rank; beyond it, the oldest data is dropped [default: 1GiB]"};
constexpr Option kDomainInclude{.flags = "--domain-include",
                                .kind = Kind::kTexts,
                                .placeholder = "NAMES",
                                .help = "Record only these domains, like default,model"};
constexpr Option kDomainExclude{.flags = "--domain-exclude",
                                .kind = Kind::kTexts,
                                .placeholder = "NAMES",
                                .help = "Record all domains but these"};
constexpr Option kCommand{
    .flags = "COMMAND", .kind = Kind::kCommand, .help = "The command and its arguments, after --"};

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

/// Empty if no folder of LD_LIBRARY_PATH has it.
std::string find_on_library_path(std::string_view name) {
  std::istringstream folders{std::string(environment::get("LD_LIBRARY_PATH"))};
  std::error_code unreadable;
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (fs::exists(Path(folder) / name, unreadable)) return fs::absolute(Path(folder) / name);
  }
  return {};
}

/// torch_npu puts MSTX ranges around HCCL's calls only while this library is in LD_PRELOAD.
void preload_mspti() {
  const std::string library = find_on_library_path("libmspti.so");
  const std::string_view others = environment::get("LD_PRELOAD");
  if (others.find("libmspti.so") != std::string_view::npos) return;
  if (library.empty() || library.find_first_of(": ") != std::string::npos)
    return print_note("--hccl has no effect: libmspti.so is not on LD_LIBRARY_PATH");
  set("LD_PRELOAD", others.empty() ? library : fmt::format("{}:{}", others, library));
}

void inject_recorder(bool is_nccl_plugin) {
  const Path library = find_recorder();
  if (library.empty()) {
    return print_note("libstepwatch.so is not installed here, so NVTX and MSTX are not recorded");
  }
  std::vector variables = {environment::kNvtxTool, environment::kMstxTool};
  if (is_nccl_plugin) variables.push_back(environment::kNcclPlugin);
  for (const char* variable : variables) {
    std::string present(environment::get(variable));
    // NCCL loads a library of this name unless it is told of another.
    if (present.empty() && std::string_view(variable) == environment::kNcclPlugin)
      present = find_on_library_path("libnccl-profiler.so");
    if (present.empty() || environment::is_recorder(present)) {
      set(variable, library);
    } else {
      print_note(
          fmt::format("{} is left to {}, so that tool gets those calls and stepwatch does not",
                      variable, present));
    }
  }
}

/// A job must run even if it cannot be recorded.
void prepare_recording(const Request& request) {
  const Path folder = request.path(kRecordInto);
  try {
    make_folder(folder);
    if (::access(folder.c_str(), W_OK | X_OK) != 0) {
      throw Error(folder, "cannot write: " + std::generic_category().message(errno));
    }
    set(environment::kFolder, fs::canonical(folder));
    set(environment::kRunId, environment::choose_run_id());
    launch::begin(/*outlasts_exec=*/true);
    inject_recorder(request.has(kNccl));
    if (request.has(kHccl)) preload_mspti();
    if (request.has(kTorch)) hook_into_python();
  } catch (const std::exception& error) {
    print_note(fmt::format("{}; the command runs without being recorded", error.what()));
  }
}

/// Becomes the command, with an environment that makes it record. So signals, the terminal and the
/// exit status are the command's own. Returns only if it cannot be started.
ExitStatus run_recorded(const Request& request) {
  const engine::Outcome prepared = engine::run_command([&](Warnings&) {
    if (!request.has(kCommand)) throw UsageError("there is no command: add -- COMMAND");
    if (request.path(kRecordInto).empty()) throw UsageError("-o needs the name of a folder");
    set_max_size(request.text(kMaxSize));
    set_domains(environment::kDomainInclude, request.texts(kDomainInclude));
    set_domains(environment::kDomainExclude, request.texts(kDomainExclude));
    if (request.has(kFirstLevel)) set(environment::kLevel, request.text(kFirstLevel));
    prepare_recording(request);
  });
  return prepared.status == ExitStatus::kDone ? become(request.texts(kCommand)) : prepared.status;
}

}  // namespace

Subcommand run_subcommand() {
  return {{"run",
           "Run a command and record it, and exit with its status",
           {kRecordInto, kTorch, kNccl, kHccl, kFirstLevel, kMaxSize, kDomainInclude,
            kDomainExclude, kCommand},
           "stepwatch run --torch -o runs/today -- torchrun --nproc-per-node 8 train.py"},
          run_recorded};
}

}  // namespace stepwatch::cli
