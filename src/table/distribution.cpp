#include "table/distribution.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/numbers.h"

namespace stepwatch {

Nanos Distribution::middle_of(std::uint32_t bucket) {
  const std::uint32_t shift = std::max(1U, bucket >> kPrecisionBits) - 1;
  const Nanos lowest = static_cast<Nanos>(bucket - (shift << kPrecisionBits)) << shift;
  return lowest + (Nanos{1} << shift) / 2;
}

void Distribution::add(Nanos duration) {
  add_to_totals(duration);
  add_to_bucket(bucket_of(duration), 1);
}

void Distribution::add(Nanos duration, Rank rank) {
  if (count_ == 0 || std::pair(duration, rank) < std::pair(min_, min_rank_)) min_rank_ = rank;
  if (count_ == 0 || std::pair(-duration, rank) < std::pair(-max_, max_rank_)) max_rank_ = rank;
  add(duration);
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

bool Distribution::is_sound() const {
  return is_count(count_) && sum_ >= 0 && 0 <= min_ && min_ <= max_ && is_valid_time(max_ / 2) &&
         std::ranges::all_of(buckets_, [&](const Bucket& bucket) {
           return is_count(bucket.count) && bucket.index <= bucket_of(max_);
         });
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

void DistributionBuilder::add_outside(Nanos duration) {
  // A name that occurs a few times in a million names must stay small.
  constexpr std::int64_t kWorthAnArray = 512;
  made_.add(duration);
  if (made_.count() < kWorthAnArray) return;
  const std::uint32_t first = Distribution::bucket_of(made_.min());
  if (!counts_.empty()) counts_.insert(counts_.begin(), first_bucket_ - first, 0);
  first_bucket_ = first;
  counts_.resize(Distribution::bucket_of(made_.max()) - first + 1);
}

Distribution DistributionBuilder::finish() && {
  for (std::uint32_t place = 0; place < counts_.size(); ++place) {
    if (counts_[place] > 0) made_.add_to_bucket(first_bucket_ + place, counts_[place]);
  }
  return std::move(made_);
}

}  // namespace stepwatch
