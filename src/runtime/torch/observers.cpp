#include "runtime/torch/observers.h"

#include <algorithm>
#include <array>
#include <new>
#include <string_view>
#include <thread>
#include <utility>

#include "stepwatch/stepwatch.h"

namespace stepwatch::torch::observers {
namespace {

Runtime runtime;
constinit thread_local bool is_in_kernel = false;

Callback callback_for(std::size_t scope, decltype(Callback::start) start,
                      decltype(Callback::end) end, bool needs_inputs) {
  Callback callback{.start = start, .end = end, .needs_inputs = needs_inputs};
  callback.scopes[scope] = true;
  return callback;
}

/// A range's id, or a launch's start.
struct Begun : Observation {
  explicit Begun(std::uint64_t number) : value(number) {}
  std::uint64_t value;
};

std::unique_ptr<Observation> begun(std::uint64_t value) {
  return std::unique_ptr<Observation>(value != 0 ? new (std::nothrow) Begun(value) : nullptr);
}

std::uint64_t start_user_range(std::string_view name) {
  // PyTorch's own names for what the Python half records as a step and its phases.
  constexpr std::array<std::string_view, 4> kCovered = {"enumerate(DataLoader)#", "Optimizer.step#",
                                                        "ProfilerStep#",
                                                        "DistributedDataParallel.forward"};
  constexpr std::array<std::string_view, 9> kPhases = {"data",       "forward",       "backward",
                                                       "optimizer",  "communication", "gc",
                                                       "evaluation", "checkpoint",    "replay"};
  // The dispatcher's kernel records collectives. A range of NCCL's that comes from elsewhere stays,
  // to show that some wait is unknown. gloo opens its ranges on threads of its own.
  if (name.starts_with("gloo:") || name == "nccl:coalesced" ||
      (is_in_kernel && name.find("ccl:") == 1))
    return 0;
  if (std::ranges::any_of(kCovered, [&](auto start) { return name.starts_with(start); })) return 0;

  stepwatch_domain domain = STEPWATCH_DEFAULT_DOMAIN;
  if (std::ranges::count(kPhases, name) > 0) {
    static const stepwatch_domain apart = stepwatch_domain_create("record_function");
    domain = apart;
  }
  return stepwatch_range_start_in(domain, name.data(), name.size(), nullptr);
}

std::unique_ptr<Observation> start_range(const RecordFunction& function) {
  return begun(stepwatch_is_active() != 0 ? start_user_range(runtime.name_of(function)) : 0);
}

void end_range(const RecordFunction& /*function*/, Observation* observation) {
  if (observation != nullptr) stepwatch_range_end(static_cast<Begun*>(observation)->value);
}

void report(const RecordFunction& function, std::uint64_t start,
            const stepwatch_launch_details* details) {
  const std::uint64_t end = stepwatch_now();
  const std::string_view name = runtime.name_of(function);
  // These are how record_function itself is called.
  if (!name.starts_with("profiler::")) {
    stepwatch_report_launch(name.data(), name.size(), start, end, details);
  }
}

std::unique_ptr<Observation> start_operator(const RecordFunction& /*function*/) {
  return begun(stepwatch_now());
}

void end_operator(const RecordFunction& function, Observation* observation) {
  if (observation != nullptr) report(function, static_cast<Begun*>(observation)->value, nullptr);
}

/// Shapes are copied at the start, since the operator may change or free its inputs.
struct DetailedOperator : Observation {  // NOLINT(*-member-init)
  std::uint64_t start = 0;
  std::size_t count = 0;
  std::array<stepwatch_tensor, 8> tensors;
  std::array<std::array<std::int64_t, 8>, 8> shapes;
};

std::unique_ptr<Observation> start_detailed(const RecordFunction& function) {
  std::unique_ptr<DetailedOperator> call(new (std::nothrow) DetailedOperator);
  if (call == nullptr) return nullptr;
  for (const Value& value : runtime.inputs_of(function)) {
    const auto tensor = call->count < call->tensors.size() ? runtime.describe(value) : std::nullopt;
    if (!tensor) continue;
    auto& shape = call->shapes[call->count];
    const std::size_t dimensions = std::min(tensor->shape.size(), shape.size());
    std::copy_n(tensor->shape.begin(), dimensions, shape.begin());
    call->tensors[call->count++] = {tensor->type, nullptr, shape.data(),
                                    static_cast<std::uint32_t>(dimensions), 0};
  }
  call->start = stepwatch_now();
  return call;
}

void end_detailed(const RecordFunction& function, Observation* observation) {
  if (observation == nullptr) return;
  const auto& call = *static_cast<DetailedOperator*>(observation);
  const stepwatch_launch_details details{sizeof details,      nullptr,   nullptr, -1,
                                         call.tensors.data(), call.count};
  report(function, call.start, call.count > 0 ? &details : nullptr);
}

/// PyTorch takes a slower path through every operator while there is a callback for them.
void follow_level(int level, void* /*unused*/) {
  static std::uint64_t handle = 0;
  if (handle != 0) runtime.remove(std::exchange(handle, 0));
  if (level == STEPWATCH_L1 && runtime.knows_layout()) {
    handle = runtime.add(callback_for(kOperatorScope, start_detailed, end_detailed, true));
  } else if (level >= STEPWATCH_L0) {
    handle = runtime.add(callback_for(kOperatorScope, start_operator, end_operator, false));
  }
}

struct Trial {
  std::thread::id thread;
  Runtime::Sample sample;
  bool has_seen_operator = false;
} trial;

std::unique_ptr<Observation> start_trial(const RecordFunction& function) {
  if (std::this_thread::get_id() == trial.thread &&
      std::string_view(runtime.name_of(function)) == "aten::view_as") {
    trial.has_seen_operator = true;
    runtime.learn_layout(function, trial.sample);
  }
  return nullptr;
}

}  // namespace

bool install(const Runtime::Sample& sample, const std::function<bool()>& call_view_as) {
  trial.thread = std::this_thread::get_id();
  trial.sample = sample;
  if (!runtime.find()) return false;
  const std::uint64_t handle =
      runtime.add(callback_for(kOperatorScope, start_trial, nullptr, true));
  const bool has_run = call_view_as();
  runtime.remove(handle);
  if (!has_run || !trial.has_seen_operator) return false;
  runtime.add(callback_for(kUserScope, start_range, end_range, false));
  return true;
}

std::uint64_t subscribe_to_level() { return stepwatch_subscribe(follow_level, nullptr); }

bool knows_shapes() { return runtime.knows_layout(); }

void set_in_kernel(bool is_inside) { is_in_kernel = is_inside; }

}  // namespace stepwatch::torch::observers
