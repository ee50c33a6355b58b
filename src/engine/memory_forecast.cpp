#include "engine/memory_forecast.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/memory_limit.h"
#include "base/units.h"

namespace stepwatch::engine {
namespace {

/// Less says too little of the rest.
constexpr std::uint64_t kLeastSample = std::uint64_t{32} << 20;

}  // namespace

MemoryForecast::MemoryForecast(const Wave& wave, const ReadOptions& options, std::uint64_t held)
    : limit_(static_cast<double>(memory_limit())), held_before_(held) {
  if (!options.ranks.is_everything() || !wave.superseding.of_rank.empty()) return;
  for (const Wave::File& file : wave.files) total_size_ += file.source.size;
}

void MemoryForecast::note(std::uintmax_t size, std::uint64_t held) {
  const std::uintmax_t read = read_size_ += size;
  if (held < held_before_ + kLeastSample) return;
  const double parts = read > 0 && read < total_size_
                           ? static_cast<double>(total_size_) / static_cast<double>(read)
                           : 1;
  const double needed =
      static_cast<double>(held_before_) + static_cast<double>(held - held_before_) * parts;
  if (needed <= limit_) return;
  throw Error(fmt::format(
      "this job would run out of memory: going by its first files, it needs {} or more, and this "
      "process may use {}. Ask for fewer steps with --last or --steps, or for fewer ranks with "
      "--ranks, or use a machine with more memory",
      format_bytes(needed), format_bytes(limit_)));
}

}  // namespace stepwatch::engine
