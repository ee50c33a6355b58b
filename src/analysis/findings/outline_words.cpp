#include "analysis/findings/outline_words.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/findings/phrases.h"
#include "base/text.h"
#include "base/units.h"

namespace stepwatch {
namespace {

using phrases::brief;
using phrases::in_backticks;
using phrases::would_gain;

/// With this much of a step in kernels, only quicker kernels gain much.
constexpr double kComputeBound = 0.75;
/// A device that runs dry for this much of a step may be paced by its host.
constexpr double kLateHost = 0.1;

class OutlineWords {
 public:
  explicit OutlineWords(const StepOutline& outline) : outline_(&outline) {}

  Statement of_bound(const Finding& bound) const {
    if (bound.kind == Finding::Kind::kInputBound) return input_bound(bound);
    return bound.kind == Finding::Kind::kHostBound ? host_bound(bound) : communication_bound(bound);
  }

  Statement input_bound(const Finding& bound) const {
    const std::string fetching = brief(outline_->idle_for(IdleReason::kInput));
    const std::string advice =
        contains(outline_->main_place(IdleReason::kInput, &IdlePlace::range), "_SingleProcess")
            ? "The loader has no workers. Give it some with num_workers, and set pin_memory."
            : "Give the loader more workers or let it fetch further ahead, and check its storage "
              "and its preprocessing.";
    std::string evidence =
        fmt::format("Having each batch ready in time {}{}.{}", would_gain(bound.gain),
                    if_alike(bound), host_is_in(IdleReason::kInput));
    if (outline_->compute) {
      return {fmt::format("{}, {} of it while the loader fetches a batch.", idles(), fetching),
              std::move(evidence), advice};
    }
    if (!outline_->has_stream_times)
      evidence +=
          " No device activity was captured, so the gain is smaller if a device was still busy "
          "during that time.";
    return {fmt::format("The job waits for its loader for {} of {}.", fetching, whole()),
            std::move(evidence), advice};
  }

  Statement host_bound(const Finding& bound) const {
    const IdleReason reason = main_host_reason(*outline_);
    const std::string call = outline_->main_place(reason, &IdlePlace::call);
    std::string because = "because the host is busy with other work";
    std::string advice =
        "Move that work off this thread or do it less often. If the table `idle` does not show "
        "what "
        "it is, put ranges around the host's code. A server may only be waiting for requests.";
    const bool is_launching = reason == IdleReason::kHost && has_small_kernels();
    if (is_launching) {
      because = "because the host launches its work too late";
      advice =
          "Launch fewer and larger kernels, as with torch.compile, graphs or a larger batch, and "
          "move other work off this thread. The profiler slows the host too, so compare the step "
          "time without it.";
    }
    if (reason == IdleReason::kSynchronization) {
      because = fmt::format("because the host stops to wait for it{}",
                            call.empty() ? "" : " in " + in_backticks(call));
      advice =
          "After such a call the device has nothing queued. Keep values on the device, read them "
          "back less often, and copy from pinned memory with non_blocking=True.";
    } else if (reason == IdleReason::kMemory) {
      because = fmt::format("because the host allocates or frees memory{}",
                            call.empty() ? "" : " in " + in_backticks(call));
      advice =
          "The allocator goes to the driver in every step. Remove calls of empty_cache(), keep "
          "shapes steady or turn on expandable_segments, and leave some memory free.";
    }
    return {fmt::format("{}, {} of it {}.", idles(), brief(outline_->idle_for(reason)), because),
            fmt::format("A host that kept the device busy {}{}.{}{}", would_gain(bound.gain),
                        if_alike(bound), host_is_in(reason), is_launching ? kernel_sizes() : ""),
            std::move(advice)};
  }

  Statement communication_bound(const Finding& bound) const {
    const Nanos transfer = outline_->communication - outline_->wait;
    if (bound.is_ambiguous) {
      return {
          fmt::format("{} for {} of {} with nothing to compute, which includes waiting for "
                      "other ranks.",
                      communicates(), brief(outline_->communication), whole()),
          fmt::format("Hiding that time behind compute, except for the known waits, {}, at most.",
                      would_gain(bound.gain)),
          "The input cannot tell slow transfers from a rank that comes late. Capture all "
          "ranks before you suspect the network."};
    }
    return {fmt::format("{} for {} of {} with nothing to compute, {} of it in transfers.",
                        communicates(), brief(outline_->communication), whole(), brief(transfer)),
            fmt::format("Hiding the transfers behind compute {}, if the hosts keep up.",
                        would_gain(bound.gain)),
            "Overlap the collectives with compute, send less or less often, or, if the busiest "
            "group spans hosts, keep it within one. The table `collectives` has their bandwidth."};
  }

  Statement unbound() const {
    const Nanos compute = outline_->compute.value_or(0);
    const std::string computes = fmt::format("for {} of {} ({:.0f}%)", brief(compute), whole(),
                                             100 * outline_->share(compute));
    if (outline_->share(compute) >= kComputeBound && outline_->share(late()) < kLateHost)
      return {fmt::format("Compute is the limit: kernels run {}.", computes), top_operator(),
              advice_on_kernels()};
    if (is_nearly_empty(*outline_)) return nearly_empty();
    Statement words = describe_largest_rest();
    words.claim =
        fmt::format("{} {}, and {}.", is_one() ? "The device computes" : "A device computes",
                    computes, words.claim);
    words.evidence = top_operator();
    return words;
  }

 private:
  static std::string_view if_alike(const Finding& bound) {
    return bound.is_ambiguous ? ", if the job's other ranks are alike" : "";
  }
  bool is_one() const { return outline_->ranks == 1; }

  /// "a 175 ms step"
  std::string whole() const {
    const std::string length = brief(outline_->length);
    if (outline_->steps.empty()) return fmt::format("the {} that were captured", length);
    const bool has_vowel = length.starts_with('8') || starts_with_any(length, {"11 ", "18 "});
    return fmt::format("{} {} step", has_vowel ? "an" : "a", length);
  }

  std::string idles() const {
    return fmt::format("{} for {} of {}",
                       is_one() ? "The device idles" : "On average, the devices idle",
                       brief(outline_->all_idle()), whole());
  }

  std::string_view communicates() const {
    if (!outline_->compute) return is_one() ? "The rank communicates" : "The ranks communicate";
    return is_one() ? "The device communicates" : "The devices communicate";
  }

  std::string host_is_in(IdleReason reason) const {
    const std::string range = outline_->main_place(reason, &IdlePlace::range);
    return range.empty()
               ? ""
               : fmt::format(" The host spends most of the lost time in {}.", in_backticks(range));
  }

  /// And gaps between them that a launch can explain.
  bool has_small_kernels() const {
    constexpr Nanos kSmallKernel = 500'000;
    constexpr Nanos kLongestLaunch = 1'000'000;
    const std::int64_t count = outline_->kernels;
    return count > 1 && outline_->compute.value_or(0) / count < kSmallKernel &&
           outline_->idle_for(IdleReason::kHost) / count < kLongestLaunch;
  }

  std::string kernel_sizes() const {
    return fmt::format(" It launches {} kernels{}, which take {} on average.",
                       format_count(outline_->kernels), outline_->steps.empty() ? "" : " a step",
                       brief(outline_->compute.value_or(0) / outline_->kernels));
  }

  std::string top_operator() const {
    if (outline_->top_operator.empty()) return "";
    return fmt::format(
        "The costliest operator is {}, with {:.0f}% of the time outside collectives.",
        in_backticks(outline_->top_operator), 100 * outline_->top_share);
  }

  std::string advice_on_kernels() const {
    if (outline_->share(outline_->fetching) >= kComputeBound)
      return fmt::format("But the loader takes {}, so quicker kernels need a quicker loader too.",
                         brief(outline_->fetching));
    if (outline_->has_only_sums)
      return "Add the profiler's database, to see which kernels they are.";
    return fmt::format(
        "Only quicker or fewer kernels would save much time. Start at the top of the table `{}`.",
        outline_->top_operator.empty() ? "kernels" : "operators");
  }

  /// The idle time in which the host was late.
  Nanos late() const { return outline_->all_idle() - outline_->idle_for(IdleReason::kOther); }

  Statement describe_largest_rest() const {
    const Nanos queued = outline_->idle_for(IdleReason::kOther) - outline_->on_host;
    const Nanos most = std::max(
        {outline_->communication, outline_->copies, outline_->other_tasks, queued, late()});
    if (most == outline_->communication) return mostly_communication();
    if (most == outline_->copies) return mostly_copies();
    if (most == outline_->other_tasks) return mostly_unowned();
    return most == queued ? mostly_queued() : mostly_late();
  }

  Statement nearly_empty() const {
    return {fmt::format("Next to nothing ran on the device: {} in {}.",
                        counted(outline_->kernels, "kernel"), whole()),
            "The capture may show a start-up or a compilation, or may have been trimmed.",
            "Capture a few steps after the warm-up."};
  }

  Statement mostly_communication() const {
    const Nanos time = outline_->communication;
    if (outline_->wait > time / 2) {
      return {
          .claim = fmt::format("waits for other ranks for {}", brief(outline_->wait)),
          .advice = "The table `collectives` lists those waits, and the ranks that arrive last."};
    }
    return {.claim = fmt::format("communicates for {} with nothing to compute", brief(time)),
            .advice = "Overlap the collectives with compute, or make the kernels quicker."};
  }

  Statement mostly_unowned() const {
    return {.claim = fmt::format("runs tasks for {} that no step of the capture launched",
                                 brief(outline_->other_tasks)),
            .advice =
                "The table `kernels` lists those tasks. Capture more steps, and all threads that "
                "launch kernels."};
  }

  Statement mostly_copies() const {
    return {.claim = fmt::format("copies memory for {} with nothing to compute",
                                 brief(outline_->copies)),
            .advice = "Copy less, or from pinned memory and on a stream of its own."};
  }

  Statement mostly_queued() const {
    const std::string time = brief(outline_->idle_for(IdleReason::kOther));
    if (outline_->has_only_sums) {
      return {
          .claim = "idles for " + time,
          .advice = "These files do not tell why. Add the profiler's database or trace_view.json."};
    }
    if (const std::string call = outline_->main_place(IdleReason::kOther, &IdlePlace::call);
        !call.empty()) {
      return {
          .claim = fmt::format("shows no activity for {}, mostly while its host waits for it in {}",
                               time, in_backticks(call)),
          .advice =
              "It probably runs something that the profiler missed: part of a graph, work "
              "from before the capture, or another process. Capture more steps, and without "
              "graphs."};
    }
    return {.claim = fmt::format("idles for {}, which late launches do not explain", time),
            .advice =
                "It may pause between tiny kernels, or wait for another stream, rank or "
                "process. `stepwatch export` shows the gaps on a timeline."};
  }

  Statement mostly_late() const {
    const Nanos time = late();
    if (outline_->idle_on_all < time / 2) {
      return {
          .claim = fmt::format("idles for {} while other devices of its process work", brief(time)),
          .advice = "Share the work evenly among them, and let them run at the same time."};
    }
    return {.claim = fmt::format("idles for {} because its host is late", brief(time)),
            .advice = "The table `idle` says what the host does during that time."};
  }

  const StepOutline* outline_;
};

}  // namespace

bool is_nearly_empty(const StepOutline& outline) {
  constexpr std::int64_t kFewKernels = 20;
  return outline.compute && !outline.has_only_sums && outline.kernels < kFewKernels &&
         outline.share(outline.all_idle()) > 0.999;
}

IdleReason main_host_reason(const StepOutline& outline) {
  return std::ranges::max({IdleReason::kHost, IdleReason::kSynchronization, IdleReason::kMemory},
                          {}, [&](IdleReason reason) { return outline.idle_for(reason); });
}

Statement describe_bound(const Finding& bound, const StepOutline& outline) {
  Statement statement = OutlineWords(outline).of_bound(bound);
  if (bound.pattern == Finding::Pattern::kAlways) return statement;
  statement.claim += fmt::format(" That is a mean over the steps, and most of it is in step {}.",
                                 bound.steps.front());
  statement.advice.insert(
      0, "The cause may be rare, such as a checkpoint or a new epoch, so capture more steps. ");
  return statement;
}

Statement describe_outline(const StepOutline& outline) { return OutlineWords(outline).unbound(); }

}  // namespace stepwatch
