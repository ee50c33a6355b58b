#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <tuple>
#include <vector>

#include "base/ids.h"
#include "base/time.h"
#include "table/columns.h"

namespace stepwatch {

/// Durations that are not negative, reduced to exact totals and a histogram. It holds only
/// integers, so merging in any order gives the same result.
class Distribution {
 public:
  void add(Nanos duration);

  /// The same as merging one of that rank.
  void add(Nanos duration, Rank rank);

  /// Says which rank every duration so far came from.
  void attribute_to(Rank rank) { min_rank_ = max_rank_ = rank; }

  /// Of ranks that tie for an extreme, the lowest is kept.
  void merge(const Distribution& other);

  bool empty() const { return count_ == 0; }
  std::int64_t count() const { return count_; }
  Nanos sum() const { return sum_; }

  // The rest needs a count above zero.
  double mean() const { return static_cast<double>(sum_) / static_cast<double>(count_); }
  Nanos min() const { return min_; }
  Nanos max() const { return max_; }
  Rank min_rank() const { return min_rank_; }
  Rank max_rank() const { return max_rank_; }

  /// Within 0.4% of the value at position `fraction * (count - 1)`, interpolated linearly.
  Nanos quantile(double fraction) const;

  friend bool operator==(const Distribution&, const Distribution&) = default;
  static constexpr auto columns() {
    using enum Unit;
    const auto at = [](double fraction) {
      return [fraction](const Distribution& all) { return all.quantile(fraction); };
    };
    return std::tuple(
        column("count", &Distribution::count, kCount, "How many occurrences have this time."),
        column("sum", &Distribution::sum, kDuration, "Their sum."),
        column("mean", &Distribution::mean, kDuration, "Their mean."),
        column("min", &Distribution::min, kDuration, "The shortest."),
        column("p50", at(0.5), kDuration, "The median, within 0.4%."),
        column("p99", at(0.99), kDuration, "The 99th percentile, within 0.4%."),
        column("max", &Distribution::max, kDuration, "The longest."),
        column("min_rank", &Distribution::min_rank, "The lowest rank that has the shortest."),
        column("max_rank", &Distribution::max_rank, "The lowest rank that has the longest."));
  }

  static auto fields(auto& self) {
    return std::tie(self.count_, self.sum_, self.min_, self.max_, self.min_rank_, self.max_rank_,
                    self.buckets_);
  }
  /// For one that came from another process.
  bool is_sound() const;

 private:
  friend class DistributionBuilder;

  struct Bucket {
    std::int64_t count = 0;
    std::uint32_t index = 0;
    friend bool operator==(const Bucket&, const Bucket&) = default;
  };

  /// Each doubling is split into 128 buckets, so a bucket's middle is within 1/256 of its values.
  static constexpr int kPrecisionBits = 7;

  static std::uint32_t bucket_of(Nanos duration) {
    const auto value = static_cast<std::uint64_t>(duration);
    const int shift = std::max(0, 63 - std::countl_zero(value) - kPrecisionBits);
    return static_cast<std::uint32_t>((static_cast<std::uint64_t>(shift) << kPrecisionBits) +
                                      (value >> shift));
  }
  static Nanos middle_of(std::uint32_t bucket);

  void add_to_totals(Nanos duration) {
    min_ = count_ == 0 ? duration : std::min(min_, duration);
    max_ = std::max(max_, duration);
    ++count_;
    sum_ = saturating_add(sum_, duration);
  }
  void add_to_bucket(std::uint32_t index, std::int64_t count);
  Nanos nth(std::int64_t position) const;

  std::int64_t count_ = 0;
  Nanos sum_ = 0;
  Nanos min_ = 0;
  Nanos max_ = 0;
  Rank min_rank_ = 0;
  Rank max_rank_ = 0;
  std::vector<Bucket> buckets_;  // Only those in use, in order.
};

/// Makes a Distribution. Once the durations are many, it counts them in an array that spans their
/// buckets, and no longer searches for each.
class DistributionBuilder {
 public:
  void add(Nanos duration) {
    const std::uint32_t place = Distribution::bucket_of(duration) - first_bucket_;
    if (place >= counts_.size()) return add_outside(duration);
    ++counts_[place];
    made_.add_to_totals(duration);
  }

  Distribution finish() &&;

 private:
  void add_outside(Nanos duration);

  Distribution made_;
  std::uint32_t first_bucket_ = 0;
  std::vector<std::int64_t> counts_;
};

}  // namespace stepwatch
