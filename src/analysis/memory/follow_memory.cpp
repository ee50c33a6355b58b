#include "analysis/memory/follow_memory.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/memory/memory_blocks.h"
#include "base/sort_rows.h"
#include "model/step_index.h"

namespace stepwatch {
namespace {

/// The level of some memory over time.
class Gauge {
 public:
  void change(const MemoryEvent& event, Bytes bytes, std::optional<StepId> step) {
    Bytes& level = event.is_heap ? heaps_ : regions_;
    level = std::max<Bytes>(0, saturating_add(level, bytes));
    if (event.is_heap) {
      heap_peak_ = std::max(heap_peak_.value_or(0), heaps_);
      return;
    }
    step_peak_ = std::max(step_peak_, regions_);
    if (!peak_ || regions_ > peak_->bytes) peak_ = {regions_, event.time, step, event.range};
  }

  void leave_unreleased(Bytes bytes) { unreleased_ = saturating_add(unreleased_, bytes); }

  void begin_step() { step_peak_ = at_step_start_ = regions_; }
  void end_step(StepId step) {
    steps_.push_back({step, step_peak_, regions_, regions_ - at_step_start_});
  }

  MemoryUse use(const StringPool& names) const {
    MemoryUse use{.heap_peak = heap_peak_, .unreleased = unreleased_};
    if (!peak_) return use;
    use.peak = {peak_->bytes, peak_->time, peak_->step};
    if (const auto range = peak_->range) use.peak->range = names[*range];
    if (steps_.size() > 1) {
      use.growth_per_step = static_cast<double>(steps_.back().at_end - steps_.front().at_end) /
                            static_cast<double>(steps_.size() - 1);
    }
    return use;
  }

  std::vector<MemoryStep> take_steps() { return peak_ ? std::move(steps_) : decltype(steps_){}; }

 private:
  struct Peak {
    Bytes bytes;
    Nanos time;
    std::optional<StepId> step;
    std::optional<NameId> range;
  };

  Bytes regions_ = 0;
  Bytes heaps_ = 0;
  Bytes unreleased_ = 0;
  Bytes step_peak_ = 0;
  Bytes at_step_start_ = 0;
  std::optional<Peak> peak_;
  std::optional<Bytes> heap_peak_;
  std::vector<MemoryStep> steps_;
};

class MemoryTracker final : public EventSink {
 public:
  MemoryTracker(const Profile& profile, ResultSink<RankMemory> on_memory)
      : profile_(&profile),
        on_memory_(std::move(on_memory)),
        steps_(profile.steps),
        blocks_(std::bind_front(&MemoryTracker::change, this),
                std::bind_front(&MemoryTracker::leave_unreleased, this)) {
    for (const Step& step : steps_.steps()) {
      if (step.is_finished) unseen_steps_.push_back(step);
    }
    std::ranges::reverse(unseen_steps_);
  }

  void add(Batch& batch) override {
    for (const MemoryEvent& event : batch.memory) {
      advance_to(event.time);
      blocks_.add(event);
    }
  }

  void finish() override {
    advance_to(kMaxTime);
    const StringPool& names = profile_->names;
    result_.use = total_.use(names);
    result_.double_releases = blocks_.mistakes().double_releases;
    result_.unknown_releases = blocks_.mistakes().unknown_releases;
    result_.double_registrations = blocks_.mistakes().double_registrations;
    for (auto& [key, gauge] : pools_) {
      const MemoryUse use = gauge.use(names);
      result_.pools.push_back({pool_of(key), use, gauge.take_steps()});
    }
    std::ranges::sort(result_.pools, {}, &PoolUse::pool);
    for (auto& [origin, one] : unreleased_) result_.unreleased.push_back(std::move(one));
    sort_rows(result_.unreleased, {}, [](const Unreleased& one) {
      return std::tuple(-one.bytes, std::tie(one.pool, one.step, one.range, one.name, one.is_heap));
    });
    on_memory_(std::move(result_));
  }

 private:
  using Origin = std::tuple<PoolKey, bool, NameId, std::optional<NameId>, std::optional<StepId>>;

  MemoryPool pool_of(const PoolKey& key) const {
    return {key.first, std::string(profile_->names[key.second])};
  }

  template <class Visit>
  void for_each_gauge(Visit visit) {
    visit(total_);
    for (auto& [key, gauge] : pools_) visit(gauge);
  }

  void advance_to(Nanos time) {
    while (!unseen_steps_.empty()) {
      const Step& step = unseen_steps_.back();
      if (!is_in_step_ && step.host.start <= time) for_each_gauge([](Gauge& g) { g.begin_step(); });
      is_in_step_ = step.host.start <= time && time < step.host.end;
      if (time < step.host.end) return;
      for_each_gauge([&](Gauge& gauge) { gauge.end_step(step.id); });
      unseen_steps_.pop_back();
    }
  }

  void change(const MemoryEvent& block, const MemoryEvent& now, Bytes bytes) {
    MemoryEvent event = now;
    event.is_heap = block.is_heap;
    const auto step = steps_.id_at(now.time);
    total_.change(event, bytes, step);
    pools_[{block.device, block.domain}].change(event, bytes, step);
  }

  void leave_unreleased(const MemoryEvent& block) {
    const PoolKey pool{block.device, block.domain};
    const auto step = steps_.id_at(block.time);
    const auto [entry, is_new] =
        unreleased_.try_emplace({pool, block.is_heap, block.name, block.range, step});
    Unreleased& total = entry->second;
    if (is_new) {
      total = {pool_of(pool), block.is_heap, std::string(profile_->names[block.name]), {}, step};
      if (block.range) total.range = profile_->names[*block.range];
    }
    ++total.count;
    total.bytes = saturating_add(total.bytes, block.bytes);
    if (block.is_heap) return;
    total_.leave_unreleased(block.bytes);
    pools_[pool].leave_unreleased(block.bytes);
  }

  const Profile* profile_;
  ResultSink<RankMemory> on_memory_;
  StepIndex steps_;
  std::vector<Step> unseen_steps_;  // Latest first.
  bool is_in_step_ = false;
  Gauge total_;
  std::map<PoolKey, Gauge> pools_;
  MemoryBlocks blocks_;
  std::map<Origin, Unreleased> unreleased_;
  RankMemory result_;
};

}  // namespace

std::unique_ptr<EventSink> follow_memory(const Profile& profile, ResultSink<RankMemory> on_memory) {
  return std::make_unique<MemoryTracker>(profile, std::move(on_memory));
}

}  // namespace stepwatch
