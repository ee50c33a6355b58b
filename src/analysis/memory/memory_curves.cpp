#include "analysis/memory/memory_curves.h"

#include <algorithm>
#include <array>
#include <utility>

namespace stepwatch {
namespace {

constexpr std::size_t kMostBins = 160;
/// No page could show more, and a program that makes up a domain for each buffer has many.
constexpr std::size_t kMostCurves = 64;

}  // namespace

void MemoryCurves::Curve::add(const Bin& bin) {
  if (bins.empty() ||
      (bins.back().last.time - start) >> shift != (bin.last.time - start) >> shift) {
    return bins.push_back(bin);
  }
  Bin& sum = bins.back();
  if (bin.lowest.bytes < sum.lowest.bytes) sum.lowest = bin.lowest;
  if (bin.highest.bytes > sum.highest.bytes) sum.highest = bin.highest;
  sum.last = bin.last;
}

void MemoryCurves::add(const MemoryEvent& level) {
  const std::tuple key(level.device, level.domain, level.is_heap);
  if (curves_.size() == kMostCurves && !curves_.contains(key)) return;
  Curve& curve = curves_.try_emplace(key, Curve{.start = level.time}).first->second;
  const Point point{level.time, level.bytes};
  curve.add({point, point, point});
  while (curve.bins.size() > kMostBins) {
    ++curve.shift;
    for (const Bin& bin : std::exchange(curve.bins, {})) curve.add(bin);
  }
}

std::vector<MemoryCurve> MemoryCurves::finish(const Profile& profile, Nanos end) const {
  std::vector<MemoryCurve> finished;
  for (const auto& [key, curve] : curves_) {
    const auto [device, domain, is_heap] = key;
    std::vector<Point> points;
    for (const Bin& bin : curve.bins) {
      std::array kept = {bin.highest, bin.lowest, bin.last};
      std::ranges::stable_sort(kept, {}, &Point::time);
      for (Point point : kept) {
        point.time += profile.origin.time_base;
        const bool is_new = points.empty() || points.back().bytes != point.bytes;
        if (is_new) points.push_back(point);
      }
    }
    const Point last = curve.bins.back().last;
    if (end > last.time) points.push_back({end + profile.origin.time_base, last.bytes});
    finished.push_back({{device, std::string(profile.names[domain])}, is_heap, std::move(points)});
  }
  return finished;
}

}  // namespace stepwatch
