#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "base/error.h"
#include "base/pattern.h"
#include "base/warnings.h"
#include "import/source.h"
#include "model/profile.h"
#include "model/whereabouts.h"

namespace stepwatch {

struct ReadRequest {
  Parts parts = {Part::kAnnotations, Part::kActivity};
  /// Operators with these names count as ranges.
  Patterns as_range;
  /// Asked as soon as the file's rank is certain; a no ends the reading. May not be asked at all.
  std::function<bool(Rank)> wants_rank = [](Rank) { return true; };
  /// Told of each stretch of the file that has been read, in bytes.
  std::function<void(std::uintmax_t)> on_progress = [](std::uintmax_t) {};
  /// How much JSON is parsed at once. It fits a level-2 cache, and never changes the result.
  std::size_t chunk_bytes = std::size_t{128} << 10;
};

using ProfileSink = std::function<void(Profile&&)>;

/// The file is sound, but is something other than a profile.
class NotAProfile : public Error {
 public:
  using Error::Error;
};

/// Hands the contents of `source` to `sink`. Bad events are counted in `warnings`,
/// without the file's name; a file that cannot be read throws Error.
void read_source(const Source& source, const ReadRequest& request, const ProfileSink& sink,
                 Warnings& warnings);

/// Where each process of a recorded rank is. Those that cannot be read are named in `warnings`.
std::vector<Whereabouts> read_whereabouts(const Source& source, Warnings& warnings);

}  // namespace stepwatch
