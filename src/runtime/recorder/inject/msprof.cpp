#include "runtime/recorder/inject/msprof.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <utility>

#include "runtime/recorder/events/names.h"
#include "runtime/recorder/host/host.h"
#include "runtime/recorder/host/library.h"
#include "runtime/recorder/inject/forward.h"
#include "runtime/recorder/inject/msprof_abi.h"
#include "runtime/recorder/recorder.h"

namespace stepwatch::recorder::inject::msprof {
namespace {

using Code = std::pair<std::string_view, std::uint32_t>;

constexpr std::uint32_t kUndefined = UINT32_MAX;
constexpr auto kTaskTypes = std::to_array<Code>({{"AI_CORE", 0},
                                                 {"AI_CPU", 1},
                                                 {"AIV", 2},
                                                 {"WRITE_BACK", 3},
                                                 {"MIX_AIC", 4},
                                                 {"MIX_AIV", 5},
                                                 {"FFTS_PLUS", 6},
                                                 {"DSA", 7},
                                                 {"DVPP", 8}});
constexpr auto kTypes = std::to_array<Code>({{"float32", 0},
                                             {"float16", 1},
                                             {"int8", 2},
                                             {"int32", 3},
                                             {"uint8", 4},
                                             {"int16", 6},
                                             {"uint16", 7},
                                             {"uint32", 8},
                                             {"int64", 9},
                                             {"uint64", 10},
                                             {"float64", 11},
                                             {"bool", 12},
                                             {"complex64", 16},
                                             {"complex128", 17},
                                             {"bfloat16", 27}});
constexpr auto kFormats = std::to_array<Code>({{"NCHW", 0},
                                               {"NHWC", 1},
                                               {"ND", 2},
                                               {"", 2},
                                               {"NC1HWC0", 3},
                                               {"FRACTAL_Z", 4},
                                               {"NDHWC", 27},
                                               {"FRACTAL_NZ", 29},
                                               {"NCDHW", 30}});

std::uint32_t code_of(const char* name, std::span<const Code> codes, std::uint32_t otherwise) {
  const auto found = std::ranges::find(codes, name_from(name), &Code::first);
  return found != codes.end() ? found->second : otherwise;
}

std::uint32_t narrow(std::int64_t number) {
  return static_cast<std::uint32_t>(std::clamp<std::int64_t>(number, 0, UINT32_MAX));
}

class Profiler {
 public:
  explicit Profiler(const std::string& path) : library_(path) {}

  void subscribe(OnControl* callback) const { register_(kModuleId, callback); }

  /// Each start says the level anew, so an earlier l1 does not outlive it.
  void start(Level level) {
    if (level_ == Level::kOff) {
      started_theirs_ = clock_();
      started_ = now();
    }
    level_ = level;
  }
  void stop() { level_ = Level::kOff; }

  bool report(const LaunchReport& launch) const {
    const Level level = level_;
    const Ticks started = started_;
    if (level == Level::kOff || launch.start < started) return false;
    // Both clocks run straight from the profiler's start to this moment.
    const std::uint64_t theirs = clock_();
    const Ticks ours = std::max({now(), launch.end, started + 1});
    const double rate =
        static_cast<double>(theirs - started_theirs_) / static_cast<double>(ours - started);
    const auto convert = [&](Ticks time) {
      return theirs - std::llround(static_cast<double>(ours - time) * rate);
    };
    const Api api{{.thread = static_cast<std::uint32_t>(calling_thread())},
                  convert(launch.start),
                  convert(launch.end),
                  hash_of(launch.name)};
    if (level == Level::kL1 && launch.details != nullptr) report_details(launch, api);
    return report_api_(0, &api) == 0;
  }

 private:
  std::uint64_t hash_of(std::string_view text) const { return hash_(text.data(), text.size()); }

  void report_details(const LaunchReport& launch, const Api& api) const {
    const stepwatch_launch_details& details = *launch.details;
    const std::string_view op_type = name_from(details.op_type);
    const CompactInfo compact{
        {.type = Report::kNode, .thread = api.head.thread, .data_bytes = sizeof(Node)},
        api.end,
        {api.name, code_of(details.task_type, kTaskTypes, 0),
         op_type.empty() ? api.name : hash_of(op_type), narrow(details.blocks)}};
    report_compact_(0, &compact, sizeof compact);

    std::span<const stepwatch_tensor> rest = launch.tensors();
    do {
      AdditionalInfo info{
          {.type = Report::kTensors, .thread = api.head.thread, .data_bytes = sizeof(Tensors)},
          api.end,
          {api.name}};
      for (; !rest.empty() && info.tensors.count < info.tensors.list.size();
           rest = rest.subspan(1)) {
        info.tensors.list[info.tensors.count++] = describe(rest.front());
      }
      report_additional_(0, &info, sizeof info);
    } while (!rest.empty());
  }

  static Tensor describe(const stepwatch_tensor& tensor) {
    std::array<std::uint32_t, 8> extents = {};
    const auto shape = shape_of(tensor);
    std::ranges::transform(shape.first(std::min(shape.size(), extents.size())), extents.begin(),
                           narrow);
    return {tensor.is_output != 0 ? 1U : 0U, code_of(tensor.format, kFormats, kUndefined),
            code_of(tensor.type, kTypes, kUndefined), extents};
  }

  Library library_;
  RegisterCallback* register_ = library_.need<RegisterCallback>({"MsprofRegisterCallback"});
  SysCycleTime* clock_ = library_.need<SysCycleTime>({"MsprofSysCycleTime"});
  GetHashId* hash_ = library_.need<GetHashId>({"MsprofGetHashId"});
  ReportApi* report_api_ = library_.need<ReportApi>({"MsprofReportApi"});
  ReportInfo* report_compact_ = library_.need<ReportInfo>({"MsprofReportCompactInfo"});
  ReportInfo* report_additional_ = library_.need<ReportInfo>({"MsprofReportAdditionalInfo"});

  std::atomic<Level> level_ = Level::kOff;
  std::atomic<Ticks> started_ = 0;
  std::atomic<std::uint64_t> started_theirs_ = 0;
};

constinit std::atomic<bool> is_claimed = false;
constinit std::atomic<Profiler*> the_profiler = nullptr;

std::int32_t on_control(std::uint32_t message, void* data, std::uint32_t bytes) {
  Command command;
  if (message != kSwitchMessage || data == nullptr || bytes < sizeof command) return 0;
  std::memcpy(static_cast<void*>(&command), data, sizeof command);
  if (command.type != kStartCommand && command.type != kStopCommand) return 0;
  Level level = Level::kOff;
  if (command.type == kStartCommand && (command.switches & kL0Switch) != 0) level = Level::kL0;
  if (command.type == kStartCommand && (command.switches & kL1Switch) != 0) level = Level::kL1;
  under_control(choose_clock);
  level == Level::kOff ? the_profiler.load()->stop() : the_profiler.load()->start(level);
  set_profiler_level(level);
  return 0;
}

}  // namespace

bool attach() noexcept {
  forward::look_for_ascend();
  try {
    if (is_claimed) return the_profiler != nullptr;
    const std::string path = find_loaded_library("libprofapi.so");
    if (path.empty() || is_claimed.exchange(true)) return !path.empty();
    the_profiler = new Profiler(path);
    the_profiler.load()->subscribe(on_control);
    return true;
  } catch (const std::exception& error) {
    warn(std::string("launches cannot be passed on: ") + error.what());
    return false;
  }
}

bool report(const LaunchReport& launch) noexcept {
  const Profiler* profiler = the_profiler;
  return profiler != nullptr && profiler->report(launch);
}

}  // namespace stepwatch::recorder::inject::msprof
