// A recording is mostly zeros, among which a fuzzer would get lost. So after its first byte, the
// input is pieces of one: where a piece goes, in two bytes and units of 8, its length in two, and
// it.

#include <algorithm>
#include <cstdint>
#include <string>

#include "base/wire.h"
#include "commands.h"
#include "commands/watch/followed_job.h"
#include "format/recording.h"
#include "fuzz.h"

namespace stepwatch {
namespace {

void watch_once(const Path& path) {
  const Source source{.path = path};
  commands::FollowedJob job(std::nullopt, 1);
  Warnings warnings;
  job.set_ranks({&source, 1});
  job.look(warnings);
  Outlook outlook;
  job.describe(outlook);
  require(!render_outlook(outlook, {}).empty() && !render_metrics(outlook).empty());
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const auto choice = static_cast<std::uint8_t>(input.front());
  std::string file;
  for (input.remove_prefix(1); input.size() >= 4;) {
    const std::size_t offset =
        std::size_t{8} * wire::decode<std::uint16_t>(input.substr(0, 2)).value_or(0);
    const std::string_view piece =
        input.substr(4, wire::decode<std::uint16_t>(input.substr(2, 2)).value_or(0));
    file.resize(std::max(file.size(), offset + piece.size()));
    file.replace(offset, piece.size(), piece);
    input.remove_prefix(4 + piece.size());
  }
  const bool is_cut = choice >= 0xE0;
  if (!is_cut) file.resize((file.size() / recording::kBlockBytes + 1) * recording::kBlockBytes);

  const Path path = write_scratch("run.stepwatch", file);
  if ((choice & 0x17) == 0x16) return watch_once(path);
  if ((choice & 7) < 6) return run_some_command(path, choice);
  run((choice & 7) == 6 ? "status" : "memory", {{"path", {path}},
                                                {"format", {(choice & 8) != 0 ? "json" : "text"}},
                                                {"output", {scratch("result")}}});
}

}  // namespace stepwatch
