#include "analysis/compare/change.h"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

#include "table/statistics.h"

namespace stepwatch {
namespace {

/// A difference below this share of the base is not worth a line, however sure it is.
constexpr double kLeastChange = 0.01;

/// A trimmed mean and the square of its standard error, as in Yuen's test.
struct Estimate {
  double mean = 0;
  double variance = 0;
  double freedom = 0;
};

Estimate estimate(std::vector<double> values, bool trim) {
  std::ranges::sort(values);
  const std::ptrdiff_t cut = trim ? std::ssize(values) / 5 : 0;
  const auto kept = static_cast<double>(std::ssize(values) - 2 * cut);
  Estimate result{.mean = std::accumulate(values.begin() + cut, values.end() - cut, 0.0) / kept,
                  .freedom = kept - 1};
  if (kept < 2) return result;
  const double low = values[cut];
  const double high = values[values.size() - 1 - cut];
  for (double& value : values) value = std::clamp(value, low, high);
  const double centre =
      std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  for (const double value : values)
    result.variance += (value - centre) * (value - centre) / (kept * (kept - 1));
  return result;
}

/// The two-sided critical value of Student's t.
double critical_t(double confidence, double freedom) {
  namespace math = boost::math;
  // A long double differs between processors, and so would the result.
  using InDoubles = math::policies::policy<math::policies::promote_double<false>>;
  return quantile(math::students_t_distribution<double, InDoubles>(freedom), (1 + confidence) / 2);
}

Change test(const Estimate& before, const Estimate& after, double confidence) {
  Change change{.before = to_nanos(before.mean), .after = to_nanos(after.mean)};
  if (before.freedom >= 1 && after.freedom >= 1) {
    const double variance = before.variance + after.variance;
    const double spread = before.variance * before.variance / before.freedom +
                          after.variance * after.variance / after.freedom;
    change.noise =
        variance > 0
            ? to_nanos(critical_t(confidence, variance * variance / spread) * std::sqrt(variance))
            : 0;
  }
  const Nanos least = std::max(change.noise.value_or(0), to_nanos(kLeastChange * before.mean));
  if (change.difference() > least) change.status = Change::Status::kGrew;
  if (change.difference() < -least) change.status = Change::Status::kShrank;
  return change;
}

/// Whether two or more steps of `run` lie far above its usual step and every step of `other`.
bool has_recurring_spikes(const std::vector<double>& run, const std::vector<double>& other) {
  if (other.size() < 3) return false;
  const auto [lowest, highest] = std::ranges::minmax(other);
  const double usual = std::max(highest, median(run));
  const double far_above = usual + std::max(highest - lowest, usual / 10);
  return std::ranges::count_if(run, [&](double time) { return time > far_above; }) > 1;
}

/// Spikes that only one run has are the change, not noise, so the other run gives the noise.
Change test_against_calm(const std::vector<double>& before, const std::vector<double>& after,
                         double confidence) {
  Estimate old_mean = estimate(before, false);
  Estimate new_mean = estimate(after, false);
  const double steps = static_cast<double>(before.size()) / static_cast<double>(after.size());
  old_mean.variance = std::min(old_mean.variance, new_mean.variance / steps);
  new_mean.variance = std::min(new_mean.variance, old_mean.variance * steps);
  return test(old_mean, new_mean, confidence);
}

}  // namespace

Change measure_change(const StepSamples& before, const StepSamples& after, double confidence) {
  if (!before || !after) {
    Change change{.status = before ? Change::Status::kVanished : Change::Status::kAppeared};
    if (before) change.before = to_nanos(estimate(*before, false).mean);
    if (after) change.after = to_nanos(estimate(*after, false).mean);
    return change;
  }
  if (has_recurring_spikes(*after, *before) || has_recurring_spikes(*before, *after)) {
    return test_against_calm(*before, *after, confidence);
  }
  // Trimming keeps one odd step from faking or hiding a change. But it is blind to what happens in
  // every tenth step, which the plain mean sees.
  const Change trimmed = test(estimate(*before, true), estimate(*after, true), confidence);
  const Change plain = test(estimate(*before, false), estimate(*after, false), confidence);
  const bool is_rare = trimmed.before == 0 || trimmed.after == 0;
  const bool plain_sees_more = plain.status != Change::Status::kUnchanged &&
                               std::abs(plain.difference()) - plain.noise.value_or(0) >
                                   std::abs(trimmed.difference()) - trimmed.noise.value_or(0);
  return is_rare || plain_sees_more ? plain : trimmed;
}

}  // namespace stepwatch
