#include "model/profile.h"

namespace stepwatch {

std::optional<Interval> Profile::host_extent() const {
  std::optional<Interval> extent;
  if (bulk) extent = bulk->extent;
  for (const Step& step : steps) extent = hull(extent, step.host);
  for (const Range& range : ranges) extent = hull(extent, range.host);
  for (const Mark& mark : marks) extent = hull(extent, {mark.host, mark.host});
  for (const Launch& launch : launches) extent = hull(extent, launch.host);
  if (extent) return extent;
  for (const DeviceTask& task : tasks) extent = hull(extent, task.device);
  return extent;
}

}  // namespace stepwatch
