#include "import/ascend_db/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>
#include <vector>

#include "base/numbers.h"
#include "base/text.h"
#include "import/json_values.h"
#include "import/naming.h"
#include "import/stream/text_stream.h"

namespace stepwatch::ascend_db {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFrameworkOutput = "ASCEND_PROFILER_OUTPUT";
constexpr std::string_view kMsprofOutput = "mindstudio_profiler_output";
constexpr std::string_view kMsprofCapture = "PROF_";

std::vector<Path> entries_starting(const Path& folder, std::string_view prefix) {
  try {
    std::vector<Path> entries = list_folder(folder);
    std::erase_if(
        entries, [&](const Path& entry) { return !entry.filename().native().starts_with(prefix); });
    std::ranges::sort(entries);
    return entries;
  } catch (const Error&) {
    return {};
  }
}

void describe_framework_capture(Source& source, const Path& capture) {
  Surroundings& around = source.surroundings;
  around.capture_folder = capture;
  around.timestamp = field_from_end(capture.filename().string(), 3);
  around.named_host = host_before(capture.filename().string(), 3);
  const std::vector<Path> infos = entries_starting(capture, "profiler_info");
  if (infos.size() != 1) return;
  source.stated_rank = whole_number_at(read_metadata(infos.front()), "rank_id");
  if (!around.named_rank) around.named_rank = field_from_end(infos.front().stem().string(), 1);
}

void describe_msprof_capture(Source& source, const Path& capture) {
  Surroundings& around = source.surroundings;
  around.capture_folder = capture;
  around.timestamp = field_from_end(capture.filename().string(), 2);
  for (const Path& folder : entries_starting(capture, "")) {
    for (const Path& path : entries_starting(folder, "info.json.")) {
      const auto device = parse_digits(path.extension().string().substr(1));
      if (!device) continue;
      const nlohmann::json info = read_metadata(path);
      source.stated_rank = whole_number_at(info, "rank_id");
      around.host_id = text_at(info, "hostUid");
      around.device = *device;
      return;
    }
  }
}

void describe_database(Surroundings& around, const Path& path) {
  const Producer producer = producer_of(path.filename().native());
  if (producer == Producer::kUnknown) return;
  const std::string stem = Path(without_compression_suffix(path.filename().native())).stem();
  around.named_rank = producer == Producer::kMsprof ? std::nullopt : field_from_end(stem, 1);
  if (producer == Producer::kMsprof) around.timestamp = field_from_end(stem, 1);
  if (producer == Producer::kMsmonitor) around.timestamp = field_from_end(stem, 2);
  if (producer == Producer::kTorchNpu) around.framework = "torch_npu";
  if (producer == Producer::kMindSpore) around.framework = "MindSpore";
}

bool is_named_database(const Path& path) {
  return producer_of(path.filename().native()) != Producer::kUnknown;
}

bool keep_only_if_any(std::vector<Path>& entries, auto is_wanted) {
  if (std::ranges::none_of(entries, is_wanted)) return false;
  std::erase_if(entries, std::not_fn(is_wanted));
  return true;
}

/// torch_npu can leave the parsing for later, and then a rank has only its raw data.
void check_is_parsed(const Folder& folder, Warnings& warnings) {
  const auto has = [&](std::string_view start) {
    return std::ranges::any_of(folder.entries, [&](const Path& entry) {
      return entry.filename().native().starts_with(start);
    });
  };
  if (!has("profiler_info") || !has("FRAMEWORK")) return;
  for (const Path& raw : entries_starting(folder.location, kMsprofCapture)) {
    if (!entries_starting(raw, "msprof_").empty() || !entries_starting(raw, kMsprofOutput).empty())
      return;
  }
  const Path capture = folder.entries.front().parent_path();
  warnings.add(
      Problem::kUnreadableFile,
      Error(capture, "it has not been parsed; call torch_npu.profiler.profiler.analyse on it")
          .what());
}

}  // namespace

nlohmann::json read_metadata(const InputPath& file) {
  constexpr std::size_t kLongestMetadata = 1 << 20;
  try {
    if (!is_file(file)) return {};
    return parse_shallow(read_text(file, kLongestMetadata));
  } catch (const Error&) {
    return {};
  }
}

Producer producer_of(std::string_view file_name) {
  file_name = without_compression_suffix(file_name);
  if (!file_name.ends_with(".db")) return Producer::kUnknown;
  if (file_name.starts_with("ascend_pytorch_profiler")) return Producer::kTorchNpu;
  if (file_name.starts_with("ascend_mindspore_profiler")) return Producer::kMindSpore;
  if (file_name.starts_with("msmonitor_")) return Producer::kMsmonitor;
  const std::string_view stem = file_name.substr(0, file_name.rfind('.'));
  if (stem.starts_with("msprof_") && field_from_end(stem, 1)) return Producer::kMsprof;
  return Producer::kUnknown;
}

bool is_profiler_csv(const Path& path) {
  return path.extension() == ".csv" &&
         is_any_of(path.parent_path().filename().native(), {kFrameworkOutput, kMsprofOutput});
}

void narrow_to_parsed(Folder& folder, Warnings& warnings) {
  std::vector<Path>& entries = folder.entries;
  if (folder.name() == kFrameworkOutput) {
    keep_only_if_any(entries, [](const Path& entry) {
      return is_named_database(entry) || entry.filename().native().starts_with("trace_view.json");
    });
  } else if (folder.name().starts_with(kMsprofCapture) &&
             keep_only_if_any(entries, is_named_database)) {
    // Each export of a capture adds a database.
    for (const Path& older : std::span(entries).first(entries.size() - 1)) {
      warnings.add(Problem::kSupersededFile,
                   fmt::format("{} is not used, because {} is a later export of the same capture",
                               older.string(), entries.back().string()));
    }
    entries = {entries.back()};
  }

  const auto output = std::ranges::find(entries, Path(kFrameworkOutput), &Path::filename);
  if (output == entries.end()) return check_is_parsed(folder, warnings);
  const bool is_capture = folder.search(*output);
  entries.erase(output);
  // These hold the raw data that the output folder was made from.
  std::erase_if(entries, [&](const Path& entry) {
    return is_capture &&
           starts_with_any(entry.filename().native(), {kMsprofCapture, "FRAMEWORK", "profiler_"});
  });
}

void describe_by_layout(Source& source) {
  const Path path = fs::absolute(source.file().location()).lexically_normal();
  describe_database(source.surroundings, path);
  const Path folder = path.parent_path();
  const std::string name = folder.filename();
  if (name == kFrameworkOutput) {
    describe_framework_capture(source, folder.parent_path());
  } else if (name == kMsprofOutput) {
    describe_msprof_capture(source, folder.parent_path());
  } else if (name.starts_with(kMsprofCapture)) {
    describe_msprof_capture(source, folder);
  }
}

}  // namespace stepwatch::ascend_db
