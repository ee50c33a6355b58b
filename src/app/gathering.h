#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "app/options.h"
#include "base/warnings.h"

/// `summary` on many machines. Whoever calls this moves the bytes, and need not understand them.
namespace stepwatch {

struct Job;

namespace app {

// These three run on the workers. Relative paths are taken from `base`, the client's folder.

/// Returns a listing.
std::string list_files(const std::vector<Path>& paths, const Path& base);
/// Carries out an order, and returns a share.
std::string digest_order(std::string_view bytes, const Path& base);
std::string merge_shares(std::span<const std::string_view> shares);

class JobLoader;

/// The client's part. A failure ends the orders, and is thrown by `finish`.
class Gathering {
 public:
  struct Errand {
    /// The listing whose workers can reach the files.
    std::size_t place = 0;
    std::string order;
  };

  Gathering(const std::vector<Path>& paths, const Filters& filters, bool with_memory,
            std::span<const std::string_view> listings);
  Gathering(const Gathering&) = delete;
  Gathering& operator=(const Gathering&) = delete;
  ~Gathering();

  /// About `count` orders that may run at once, and none when all is done. The share of every
  /// one, merged or not, must be taken before the next call.
  std::vector<Errand> next_errands(std::size_t count);
  void take(std::string_view share);

  /// As `load_job`. Can be called once.
  Job finish(std::vector<Path>& inputs, Warnings& warnings);

 private:
  template <class Work>
  void attempt(Work work);

  Warnings warnings_;
  std::unique_ptr<JobLoader> loader_;
  std::exception_ptr failure_;
};

}  // namespace app
}  // namespace stepwatch
