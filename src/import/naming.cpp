#include "import/naming.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "import/json_values.h"

namespace stepwatch::naming {
namespace {

namespace fs = std::filesystem;

/// The number that is the `n`th `_`-separated field from the end, counting from 1.
std::optional<std::int64_t> field_from_end(std::string_view name, int n) {
  for (; n > 1 && contains(name, "_"); --n) name = name.substr(0, name.rfind('_'));
  return n == 1 ? parse_digits(name.substr(name.rfind('_') + 1)) : std::nullopt;
}

/// The host in a name that PyTorch made as `<host>_<pid>` and `fields` more fields.
std::string host_before(std::string_view name, int fields) {
  if (!field_from_end(name, fields + 1) || rank_in(name)) return {};
  for (; fields >= 0; --fields) name = name.substr(0, contains(name, "_") ? name.rfind('_') : 0);
  return to_valid_utf8(name);
}

std::vector<Path> entries_starting(const Path& folder, std::string_view prefix) {
  std::vector<Path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

/// Metadata only helps to number ranks, so a file that cannot be read counts as empty.
nlohmann::json read_metadata(const Path& path) {
  constexpr std::size_t kLongestMetadata = 1 << 20;
  std::error_code error;
  const auto size = fs::file_size(path, error);
  if (error || size > kLongestMetadata) return {};
  try {
    return nlohmann::json::parse(read_start(path, size), nullptr, /*allow_exceptions=*/false);
  } catch (const Error&) {
    return {};
  }
}

void describe_framework_capture(Source& source, const Path& capture) {
  source.capture_folder = capture;
  source.timestamp = field_from_end(capture.filename().string(), 3);
  source.named_host = host_before(capture.filename().string(), 3);
  const std::vector<Path> infos = entries_starting(capture, "profiler_info");
  if (infos.size() != 1) return;
  source.stated_rank = whole_number_at(read_metadata(infos.front()), "rank_id");
  if (!source.named_rank) source.named_rank = field_from_end(infos.front().stem().string(), 1);
}

void describe_msprof_capture(Source& source, const Path& capture) {
  source.capture_folder = capture;
  source.timestamp = field_from_end(capture.filename().string(), 2);
  for (const Path& folder : entries_starting(capture, "")) {
    for (const Path& path : entries_starting(folder, "info.json.")) {
      const auto device = parse_digits(path.extension().string().substr(1));
      if (!device) continue;
      const nlohmann::json info = read_metadata(path);
      source.stated_rank = whole_number_at(info, "rank_id");
      source.host_id = text_at(info, "hostUid");
      source.device = *device;
      return;
    }
  }
}

}  // namespace

Producer producer_of(std::string_view file_name) {
  if (!file_name.ends_with(".db")) return Producer::kUnknown;
  if (file_name.starts_with("ascend_pytorch_profiler")) return Producer::kTorchNpu;
  if (file_name.starts_with("ascend_mindspore_profiler")) return Producer::kMindSpore;
  if (file_name.starts_with("msmonitor_")) return Producer::kMsmonitor;
  const std::string_view stem = file_name.substr(0, file_name.rfind('.'));
  if (stem.starts_with("msprof_") && field_from_end(stem, 1)) return Producer::kMsprof;
  return Producer::kUnknown;
}

bool is_json(std::string_view file_name) {
  const std::string name = ascii_lowercase(file_name);
  return name.ends_with(".json") || name.ends_with(".json.gz");
}

bool suggests_trace(std::string_view file_name) {
  return is_json(file_name) && (rank_in(file_name) || contains(file_name, "trace"));
}

std::optional<Rank> rank_in(std::string_view name) {
  constexpr std::string_view kWord = "rank";
  const std::string lower = ascii_lowercase(name);
  for (auto at = lower.find(kWord); at != std::string::npos; at = lower.find(kWord, at + 1)) {
    const bool inside_word =
        at > 0 && name[at] == 'r' && lower[at - 1] >= 'a' && lower[at - 1] <= 'z';
    if (inside_word || lower.substr(0, at).ends_with("local_")) continue;
    std::string_view rest = name.substr(at + kWord.size());
    if (starts_with_any(rest, {"-", "_", "=", " "})) rest.remove_prefix(1);
    if (auto rank = parse_digits(rest.substr(0, rest.find_first_not_of("0123456789")))) return rank;
  }
  return std::nullopt;
}

void describe(Source& source) {
  const Path path = fs::absolute(source.path).lexically_normal();
  const std::string stem = path.stem().string();
  source.producer = producer_of(path.filename().string());
  if (source.producer == Producer::kUnknown) {
    const std::string name = path.filename().string();
    source.named_rank = rank_in(name);
    if (const std::size_t end = name.find(".pt.trace.json"); end != std::string::npos && end > 0) {
      source.named_host = host_before(name.substr(0, name.rfind('.', end - 1)), 0);
    }
  } else if (source.producer == Producer::kMsprof) {
    source.timestamp = field_from_end(stem, 1);
  } else {
    source.named_rank = field_from_end(stem, 1);
    if (source.producer == Producer::kMsmonitor) source.timestamp = field_from_end(stem, 2);
  }

  Path folder = path.parent_path();
  if (folder.filename() == kAscendOutputFolder) {
    folder = folder.parent_path();
    describe_framework_capture(source, folder);
  } else if (folder.filename() == "mindstudio_profiler_output") {
    folder = folder.parent_path();
    describe_msprof_capture(source, folder);
  } else if (folder.filename().string().starts_with("PROF_")) {
    describe_msprof_capture(source, folder);
  }
  // A folder such as slow_rank5 names an experiment, not the rank of all that is in it.
  if (!source.named_rank && folder.filename().string().starts_with("rank")) {
    source.named_rank = rank_in(folder.filename().string());
  }
}

}  // namespace stepwatch::naming
