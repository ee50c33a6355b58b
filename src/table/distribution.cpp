#include "table/distribution.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace stepwatch {
namespace {

// Each doubling is split into 128 buckets, so a bucket's middle is within 1/256 of its values.
constexpr int kPrecisionBits = 7;

std::uint32_t bucket_of(Nanos duration) {
  const auto value = static_cast<std::uint64_t>(duration);
  const int shift = std::max(0, 63 - std::countl_zero(value) - kPrecisionBits);
  return static_cast<std::uint32_t>((static_cast<std::uint64_t>(shift) << kPrecisionBits) +
                                    (value >> shift));
}

Nanos middle_of(std::uint32_t bucket) {
  const std::uint32_t shift = std::max(1U, bucket >> kPrecisionBits) - 1;
  const Nanos lowest = static_cast<Nanos>(bucket - (shift << kPrecisionBits)) << shift;
  return lowest + (Nanos{1} << shift) / 2;
}

}  // namespace

void Distribution::add(Nanos duration) {
  min_ = count_ == 0 ? duration : std::min(min_, duration);
  max_ = std::max(max_, duration);
  ++count_;
  sum_ = saturating_add(sum_, duration);
  add_to_bucket(bucket_of(duration), 1);
}

void Distribution::merge(const Distribution& other) {
  if (other.count_ == 0) return;
  if (count_ == 0) {
    *this = other;
    return;
  }
  if (std::pair(other.min_, other.min_rank_) < std::pair(min_, min_rank_)) {
    min_ = other.min_;
    min_rank_ = other.min_rank_;
  }
  if (std::pair(-other.max_, other.max_rank_) < std::pair(-max_, max_rank_)) {
    max_ = other.max_;
    max_rank_ = other.max_rank_;
  }
  count_ += other.count_;
  sum_ = saturating_add(sum_, other.sum_);
  for (const Bucket& bucket : other.buckets_) add_to_bucket(bucket.index, bucket.count);
}

void Distribution::add_to_bucket(std::uint32_t index, std::int64_t count) {
  const auto bucket = std::ranges::lower_bound(buckets_, index, {}, &Bucket::index);
  if (bucket != buckets_.end() && bucket->index == index) {
    bucket->count += count;
  } else {
    buckets_.insert(bucket, {count, index});
  }
}

Nanos Distribution::nth(std::int64_t position) const {
  if (position == 0) return min_;
  if (position >= count_ - 1) return max_;
  for (const Bucket& bucket : buckets_) {
    position -= bucket.count;
    if (position < 0) return std::clamp(middle_of(bucket.index), min_, max_);
  }
  return max_;
}

Nanos Distribution::quantile(double fraction) const {
  const double position = fraction * static_cast<double>(count_ - 1);
  const auto below = static_cast<std::int64_t>(position);
  const Nanos low = nth(below);
  const auto rise = static_cast<double>(nth(below + 1) - low);
  return low + std::llround(rise * (position - static_cast<double>(below)));
}

}  // namespace stepwatch
