#include "model/sink.h"

#include <utility>
#include <vector>

namespace stepwatch {
namespace {

class ChainedSink final : public EventSink {
 public:
  ChainedSink(std::unique_ptr<EventSink> sink, std::function<void()> then)
      : sink_(std::move(sink)), then_(std::move(then)) {}

  void add(Batch& batch) override { sink_->add(batch); }
  void finish() override {
    sink_->finish();
    then_();
  }

 private:
  std::unique_ptr<EventSink> sink_;
  std::function<void()> then_;
};

class GatheringSink final : public EventSink {
 public:
  explicit GatheringSink(ResultSink<Batch> on_events) : on_events_(std::move(on_events)) {}

  void add(Batch& batch) override {
    append(all_.ranges, batch.ranges);
    append(all_.nesting, batch.nesting);
    append(all_.marks, batch.marks);
    append(all_.launches, batch.launches);
    append(all_.memory, batch.memory);
    all_.is_inner_first = batch.is_inner_first;
  }
  void finish() override { on_events_(std::move(all_)); }

 private:
  template <class Event>
  static void append(std::vector<Event>& all, std::vector<Event>& more) {
    if (all.empty()) return all.swap(more);
    all.insert(all.end(), more.begin(), more.end());
  }

  ResultSink<Batch> on_events_;
  Batch all_;
};

}  // namespace

std::unique_ptr<EventSink> after_finish(std::unique_ptr<EventSink> sink,
                                        std::function<void()> then) {
  if (sink != nullptr) return std::make_unique<ChainedSink>(std::move(sink), std::move(then));
  then();
  return nullptr;
}

std::unique_ptr<EventSink> gather_events(ResultSink<Batch> on_events) {
  return std::make_unique<GatheringSink>(std::move(on_events));
}

}  // namespace stepwatch
