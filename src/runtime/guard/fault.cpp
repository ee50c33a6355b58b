#include "runtime/guard/fault.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace stepwatch::guard {

Cause decode_exception(std::string_view text) {
  // The first match counts, so a text with several gets the strictest treatment.
  constexpr auto kSigns = std::to_array<std::pair<std::string_view, Cause>>({
      {"HBM MULTI BIT ECC", Cause::kHbmEcc},
      {"uncorrectable ECC error encountered", Cause::kStickyDeviceError},
      {"uncorrectable NVLink error", Cause::kStickyDeviceError},
      {"Invalid access of peer GPU memory over nvlink", Cause::kStickyDeviceError},
      {"uncorrectable double bit error", Cause::kStickyDeviceError},
      {", Contained: ", Cause::kStickyDeviceError},
      {", Uncontained: ", Cause::kStickyDeviceError},
      {"UCE ERROR", Cause::kUce},
      {"SUSPECT MEM ERROR", Cause::kSuspectMemory},
      {"HCCS LINK ERROR", Cause::kLinkError},
      {"UB LINK ERROR", Cause::kLinkError},
      {"HCCL OP RETRY FAILED", Cause::kLinkError},
      // The suspect memory is a peer's, which reports it itself.
      {"SUSPECT REMOTE ERROR", Cause::kLinkError},
      {"FORCE STOP", Cause::kForceStop},
      {"gloo/transport/", Cause::kProcessLost},
      {"Application timeout caused pair closure", Cause::kProcessLost},
      {"NCCL communicator was aborted", Cause::kProcessLost},
      {"ncclRemoteError", Cause::kProcessLost},
  });
  for (const auto& [sign, cause] : kSigns) {
    // A sign in capitals is whole words: "ALLREDUCE ERROR" is no UCE.
    for (auto at = text.find(sign); at != std::string_view::npos; at = text.find(sign, at + 1)) {
      const auto is_capital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
      if (at == 0 || !is_capital(sign.front()) || !is_capital(text[at - 1])) return cause;
    }
  }
  return Cause::kException;
}

std::optional<Micros> decode_error_time(std::string_view text) {
  constexpr std::string_view kKey = "time us=";
  for (auto at = text.find(kKey); at != std::string_view::npos; at = text.find(kKey)) {
    text.remove_prefix(std::min(text.find_first_not_of(' ', at + kKey.size()), text.size()));
    Micros time = 0;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), time);
    if (parsed.ec == std::errc() && time >= 0) return time;
  }
  return std::nullopt;
}

}  // namespace stepwatch::guard
