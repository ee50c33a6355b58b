#include "import/recording/live_folder.h"

#include <algorithm>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "import/recording/importer.h"
#include "import/recording/open_file.h"
#include "import/recording/runs.h"

namespace stepwatch::recording {
namespace {

/// Checkpoints and logs may lie there too, so only names are looked at.
std::vector<Path> list_recordings(const Path& folder) {
  namespace fs = std::filesystem;
  std::vector<Path> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                              error);
       !error && entry != fs::end(entry); entry.increment(error)) {
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->path().native().ends_with(kExtension)) {
      paths.push_back(entry->path());
    }
  }
  return paths;
}

auto role_of(const Progress& progress) {
  return std::tuple(progress.rank, progress.world_size, progress.lanes > 0, progress.step >= 0,
                    progress.state);
}

}  // namespace

std::optional<Glance> glance_at(const InputPath& path) {
  try {
    const OpenFile file(path);
    return Glance{file.read_as<Progress>(offsetof(Header, progress)),
                  file.read_as<Pulse>(offsetof(Header, pulse)),
                  file.read_as<std::uint32_t>(offsetof(Identity, is_mirror)) != 0};
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool LiveFolder::update_entries() {
  bool has_changed = false;
  for (const Path& path : list_recordings(folder_)) {
    has_changed |=
        entries_
            .try_emplace(path,
                         Entry{{.path = path, .importer = std::string(importer().traits().name)}})
            .second;
  }
  for (auto& [path, entry] : entries_) {
    if (entry.is_final) continue;
    const Progress progress = glance_at(path).value_or(Glance()).progress;
    has_changed |= role_of(std::exchange(entry.progress, progress)) != role_of(progress);
  }
  return has_changed;
}

void LiveFolder::refresh(Warnings& warnings) {
  if (!update_entries()) return;
  std::erase_if(entries_, [](const auto& one) { return has_vanished(one.first); });
  std::vector<Source> sources;
  for (auto& [path, entry] : entries_) {
    if (!entry.is_final) note_header(entry.source);
    entry.is_final = entry.progress.state != State::kRecording;
    sources.push_back(entry.source);
  }
  choose_attempt(sources, {run_, /*keeps_silent=*/true}, warnings);
  for (Source& rank : sources) {
    const auto has_steps = [&](const Path& path) { return entries_.at(path).progress.step >= 0; };
    if (const auto leader = std::ranges::find_if(rank.more_paths, has_steps);
        !has_steps(rank.path) && leader != rank.more_paths.end())
      std::swap(rank.path, *leader);
  }
  ranks_ = std::move(sources);
  ++revision_;
}

}  // namespace stepwatch::recording
