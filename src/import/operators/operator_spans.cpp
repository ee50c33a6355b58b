#include "import/operators/operator_spans.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "base/text.h"

namespace stepwatch {
namespace {

constexpr std::uint32_t kNoSpan = UINT32_MAX;
/// Reading a number from a tensor on the host takes a few microseconds.
constexpr Nanos kLeastReadBack = 50'000;

/// What an operator's name tells.
struct Traits {
  const Formula* formula = nullptr;
  /// Like `aten::add`, and unlike the vendor's `aclnnAdd` inside it or autograd's node around it.
  bool is_dispatched = false;
  bool reads_back = false;
};

Traits traits_of(std::string_view name) {
  return {find_formula(name), contains(name, "::") && !contains(name, "autograd"),
          is_any_of(name, {"aten::item", "aten::_local_scalar_dense"})};
}

/// The host waits for a copy to it, and stages one from memory that is not pinned.
bool is_blocking_copy(const DeviceTask& task, const Launch& launch, const StringPool& names) {
  if (task.kind != TaskKind::kCopy || !launch.name) return false;
  const std::string_view copy = names[task.name];
  const bool has_waited = task.device.end <= launch.host.end;
  return contains(copy, "Pageable") || (has_waited && contains(copy, "DtoH")) ||
         (has_waited && contains(copy, "HtoD") && !contains(names[*launch.name], "Async"));
}

std::vector<std::string> parse_values(std::string_view text) {
  std::vector<std::string> values;
  if (text.empty()) return values;
  for (const auto& value : nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false))
    values.push_back(value.is_string() ? value.get<std::string>() : "");
  return values;
}

}  // namespace

Blocking blocking_of(std::string_view runtime_call) {
  if (contains(runtime_call, "Synchronize") || runtime_call.ends_with("aclrtMemcpy"))
    return Blocking::kWaits;
  const bool allocates = contains_any(
      runtime_call, {"Malloc", "Free", "HostAlloc", "HostRegister", "MemAlloc", "MemCreate",
                     "MemRelease", "MemMap", "MemUnmap", "MemSetAccess", "MapMem", "UnmapMem"});
  return allocates ? Blocking::kAllocates : Blocking::kNone;
}

void OperatorSpans::add(std::string_view name, ThreadIndex thread, Interval host,
                        std::string_view shapes, std::string_view values) {
  const auto intern = [&](std::string_view text) {
    return text.empty() ? nothing_ : texts_.intern(text);
  };
  spans_.push_back({host, thread, texts_.intern(name), intern(shapes), intern(values)});
}

class OperatorSpans::Linker {
 public:
  Linker(OperatorSpans all, Profile& profile)
      : all_(std::move(all)), profile_(&profile), traits_(all_.texts_.size()) {
    nest();
    learn_convolutions();
  }

  void link_tasks(std::span<const Launch> launches) {
    for (DeviceTask& task : profile_->tasks) {
      if (task.launch == kNoLaunch) continue;
      const Launch& launch = launches[task.launch];
      if (is_blocking_copy(task, launch, profile_->names))
        all_.blocking_.push_back({launch.host, launch.name.value_or(task.name), launch.thread});
      const std::uint32_t span = innermost_at(launch.thread, launch.host.start);
      if (span != kNoSpan) task.call = call_of(nodes_[span].owner);
    }
  }

  /// A call without shapes gets those of its main kernel, and a kernel without a call becomes one.
  void take_kernels() {
    std::vector<OperatorCall>& calls = profile_->operator_calls;
    std::map<CallIndex, std::pair<bool, Nanos>> weights;
    for (const Kernel& kernel : all_.kernels_) {
      DeviceTask& task = profile_->tasks[kernel.task];
      if (task.call == kNoCall) task.call = add_call({kernel.type});
      OperatorCall& call = calls[task.call];
      if (call.shapes && !weights.contains(task.call)) continue;
      const OperatorCall& own = describe(kernel);
      if (!own.shapes) continue;
      if (own.flops && call.flops) {
        call.flops = {saturating_add(call.flops->count, own.flops->count),
                      call.flops->is_upper_bound || own.flops->is_upper_bound};
        continue;
      }
      const std::pair weight(own.flops.has_value(), task.device.length());
      if (weight < weights[task.call]) continue;
      weights[task.call] = weight;
      call = {call.name, own.shapes, own.flops};
    }
  }

  /// A wait is named after the operator that the program called, such as `aten::item`.
  void list_blocking_calls() {
    std::vector<BlockingCall>& calls = profile_->blocking_calls;
    for (BlockingCall call : all_.blocking_) {
      const std::uint32_t span = innermost_at(call.thread, call.host.start);
      if (!call.allocates && span != kNoSpan && nodes_[span].entry != kNoSpan) {
        const Span& entry = all_.spans_[nodes_[span].entry];
        call = {hull(entry.host, call.host), name_of(entry), call.thread};
      }
      calls.push_back(call);
    }
    for (std::uint32_t i = 0; i < nodes_.size(); ++i) {
      const Span& span = all_.spans_[i];
      if (nodes_[i].entry == i && span.host.length() >= kLeastReadBack && traits(i).reads_back)
        calls.push_back({span.host, name_of(span), span.thread});
    }
    const auto key = [](const BlockingCall& one) {
      return std::tuple(one.thread, one.host, one.allocates);
    };
    std::ranges::stable_sort(calls, {}, key);
    calls.erase(std::ranges::unique(calls, {}, key).begin(), calls.end());
  }

 private:
  /// Indices into the spans.
  struct Node {
    std::uint32_t parent = kNoSpan;
    /// The one that gets the tasks which this one launches.
    std::uint32_t owner = kNoSpan;
    /// The outermost dispatched operator around it.
    std::uint32_t entry = kNoSpan;
    CallIndex call = kNoCall;
  };

  const Traits& traits(std::uint32_t span) {
    const NameId name = all_.spans_[span].name;
    std::optional<Traits>& known = traits_[index_of(name)];
    return known ? *known : known.emplace(traits_of(all_.texts_[name]));
  }
  NameId name_of(const Span& span) { return profile_->names.intern(all_.texts_[span.name]); }
  Shapes shapes_of(const Span& span) const { return parse_shapes(all_.texts_[span.shapes]); }

  void nest() {
    std::vector<Span>& spans = all_.spans_;
    std::ranges::stable_sort(spans, {}, [](const Span& span) {
      return std::tuple(span.thread, span.host.start, -span.host.end);
    });
    nodes_.reserve(spans.size());
    for (std::uint32_t i = 0; i < spans.size(); ++i) {
      Node node{.parent = i > 0 ? open_at(i - 1, spans[i].thread, spans[i].host.start) : kNoSpan,
                .owner = i,
                .entry = traits(i).is_dispatched ? i : kNoSpan};
      if (node.parent != kNoSpan) {
        const Node& outer = nodes_[node.parent];
        const Traits& owner = traits(outer.owner);
        const bool is_part =
            owner.formula != nullptr || (owner.is_dispatched && !traits(i).is_dispatched);
        if (is_part && traits(i).formula == nullptr) node.owner = outer.owner;
        if (outer.entry != kNoSpan) node.entry = outer.entry;
      }
      nodes_.push_back(node);
    }
  }

  /// `span` or the first around it that is open at a later time.
  std::uint32_t open_at(std::uint32_t span, ThreadIndex thread, Nanos time) const {
    // No program nests deeper, and a damaged file must not make this slow.
    constexpr int kDeepest = 256;
    if (all_.spans_[span].thread != thread) return kNoSpan;
    for (int depth = 0; span != kNoSpan && depth < kDeepest; ++depth, span = nodes_[span].parent) {
      if (time < all_.spans_[span].host.end) return span;
    }
    return kNoSpan;
  }

  std::uint32_t innermost_at(ThreadIndex thread, Nanos time) const {
    const auto after = std::ranges::upper_bound(
        all_.spans_, std::pair(thread, time), {},
        [](const Span& one) { return std::pair(one.thread, one.host.start); });
    const auto before = static_cast<std::uint32_t>(after - all_.spans_.begin());
    return before > 0 ? open_at(before - 1, thread, time) : kNoSpan;
  }

  /// Few files give a convolution's stride, but its backward pass shows the size of its output.
  void learn_convolutions() {
    const NameId present = all_.texts_.intern("aten::convolution_backward");
    const NameId earlier = all_.texts_.intern("aten::cudnn_convolution_backward");
    for (const Span& span : all_.spans_) {
      if ((span.name != present && span.name != earlier) || span.shapes == all_.nothing_) continue;
      Shapes shapes = shapes_of(span);
      if (shapes.size() < 3) continue;
      if (span.name == earlier) std::swap(shapes[0], shapes[1]);
      Shape& output = outputs_.try_emplace({shapes[1], shapes[2]}, shapes[0]).first->second;
      if (output != shapes[0]) output.clear();
    }
  }

  Shape find_lacking(std::uint32_t span, const Shapes& shapes) const {
    if (shapes.size() < 2) return {};
    if (const auto output = outputs_.find({shapes[0], shapes[1]}); output != outputs_.end())
      return output->second;
    // The gradient of the weight has its shape, which the operator around it is given.
    const Shapes outer =
        lends_weight(span) ? shapes_of(all_.spans_[nodes_[span].parent]) : Shapes();
    return outer.size() > 2 ? outer[2] : Shape();
  }

  bool lends_weight(std::uint32_t span) const {
    return nodes_[span].parent != kNoSpan &&
           all_.texts_[all_.spans_[span].name].ends_with("backward_weight");
  }

  std::optional<NameId> intern(std::span<const Shape> shapes) {
    const std::string text = format_shapes(shapes);
    return text.empty() ? std::nullopt : std::optional(profile_->names.intern(text));
  }

  OperatorCall describe(std::uint32_t index) {
    const Span& span = all_.spans_[index];
    Shapes shapes = shapes_of(span);
    const Formula* formula = traits(index).formula;
    if (formula == nullptr || shapes.size() < formula->first + formula->tensors)
      return {name_of(span), intern(shapes)};
    const std::vector<std::string> values = parse_values(all_.texts_[span.values]);
    return {name_of(span), intern(std::span(shapes).subspan(formula->first, formula->tensors)),
            formula->count({shapes, values, find_lacking(index, shapes)}, *formula)};
  }

  const OperatorCall& describe(const Kernel& kernel) {
    const auto [entry, is_new] =
        of_kernels_.try_emplace({kernel.type, kernel.inputs, kernel.outputs});
    if (!is_new) return entry->second;
    const auto parse = [&](std::optional<NameId> text) {
      return text ? parse_shapes(profile_->names[*text]) : Shapes();
    };
    const Shapes inputs = parse(kernel.inputs);
    return entry->second = {
               kernel.type, intern(inputs),
               count_ascend_kernel(profile_->names[kernel.type], inputs, parse(kernel.outputs))};
  }

  CallIndex add_call(const OperatorCall& call) {
    profile_->operator_calls.push_back(call);
    return static_cast<CallIndex>(profile_->operator_calls.size() - 1);
  }

  CallIndex call_of(std::uint32_t index) {
    CallIndex& call = nodes_[index].call;
    if (call != kNoCall) return call;
    const Span& span = all_.spans_[index];
    const NameId outer = lends_weight(index) ? all_.spans_[nodes_[index].parent].shapes : NameId{};
    const auto [entry, is_new] =
        of_spans_.try_emplace({span.name, span.shapes, span.values, outer});
    if (is_new) entry->second = describe(index);
    return call = add_call(entry->second);
  }

  OperatorSpans all_;
  Profile* profile_;
  /// By name.
  std::vector<std::optional<Traits>> traits_;
  std::vector<Node> nodes_;
  /// Of convolutions, by input and weight. Empty where there are several.
  std::map<std::pair<Shape, Shape>, Shape> outputs_;
  std::map<std::tuple<NameId, NameId, NameId, NameId>, OperatorCall> of_spans_;
  std::map<std::tuple<NameId, std::optional<NameId>, std::optional<NameId>>, OperatorCall>
      of_kernels_;
};

void OperatorSpans::link(Profile& profile, std::span<const Launch> launches) && {
  if (profile.tasks.empty()) return;
  Linker linker(std::move(*this), profile);
  linker.link_tasks(launches);
  linker.take_kernels();
  linker.list_blocking_calls();
}

}  // namespace stepwatch
