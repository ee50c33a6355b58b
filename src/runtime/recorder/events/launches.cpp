#include "runtime/recorder/events/launches.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/recorder/recorder.h"

namespace stepwatch::recorder {
namespace {

/// The details of a launch, as the text of a label: a shape that recurs is then written only once
/// in a chunk. docs/recording-format.md has the layout.
class DetailsText {
 public:
  explicit DetailsText(const LaunchReport& launch) noexcept {  // NOLINT(*-member-init)
    add(launch.details->blocks);
    add_text(launch.details->op_type);
    add_text(launch.details->task_type);
    for (const stepwatch_tensor& tensor : launch.tensors()) {
      const auto shape = shape_of(tensor).first(std::min(shape_of(tensor).size(), kMostDimensions));
      if (size_ + 2 + 2 * (kLongestText + 1) + shape.size_bytes() > bytes_.size()) break;
      add(static_cast<std::uint8_t>(tensor.is_output != 0 ? 1 : 0));
      add(static_cast<std::uint8_t>(shape.size()));
      add_text(tensor.type);
      add_text(tensor.format);
      for (const std::int64_t extent : shape) add(extent);
    }
  }

  std::string_view view() const noexcept { return {bytes_.data(), size_}; }

 private:
  static constexpr std::size_t kLongestText = 63;
  static constexpr std::size_t kMostDimensions = 16;

  template <class Number>
  void add(Number number) noexcept {
    std::memcpy(&bytes_[size_], &number, sizeof number);
    size_ += sizeof number;
  }

  void add_text(const char* text) noexcept {
    char* const to = &bytes_[size_];
    std::size_t length = 0;
    for (; text != nullptr && length < kLongestText && text[length] != '\0'; ++length) {
      to[length] = text[length];
    }
    to[length] = '\0';
    size_ += length + 1;
  }

  std::size_t size_ = 0;
  std::array<char, recording::kLongestName> bytes_;
};

}  // namespace

[[gnu::flatten]] bool record_launch(const LaunchReport& launch) noexcept {
  return with_lane(domains::kProcess, false, [&](Lane& lane) {
    // Taking the lane may have opened the session, and so changed the level.
    if (!activity::has(activity::kLaunches) || launch.start < activity::launches_since()) {
      return false;
    }
    if (launch.details == nullptr || !activity::has(activity::kDetails)) {
      lane.launch(launch.name, launch.start, launch.end);
    } else {
      lane.launch(launch.name, launch.start, launch.end, DetailsText(launch).view());
    }
    return true;
  });
}

}  // namespace stepwatch::recorder
