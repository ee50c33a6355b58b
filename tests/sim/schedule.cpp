#include "sim/schedule.h"

#include <algorithm>

namespace stepwatch::sim {
namespace {

class Scheduler {
 public:
  Scheduler(const Scenario& job, int stage)
      : stages_(job.stages),
        chunks_(job.chunks),
        total_(job.microbatches * job.chunks),
        later_stages_(job.stages - stage - 1),
        has_previous_(stage > 0),
        has_next_(later_stages_ > 0) {}

  std::vector<Action> gpipe() { return with_warmup(total_); }
  std::vector<Action> one_f_one_b() { return with_warmup(std::min(later_stages_, total_)); }

  std::vector<Action> interleaved() {
    const bool is_all_warmup = total_ == stages_ * chunks_;
    const int warmup = is_all_warmup ? total_ : 2 * later_stages_ + (chunks_ - 1) * stages_;
    add({.receive_forward = has_previous_});
    for (int k = 0; k < warmup; ++k) {
      Exchange exchange;
      interleave_forward(k, exchange);
      exchange.receive_backward = k == warmup - 1 && !is_all_warmup && has_next_;
      add(exchange);
    }
    if (is_all_warmup) add({.receive_backward = has_next_});
    for (int k = 0; k < total_; ++k) {
      Exchange exchange;
      if (warmup + k < total_) interleave_forward(warmup + k, exchange);
      interleave_backward(k, exchange);
      add(exchange);
    }
    return actions_;
  }

 private:
  std::vector<Action> with_warmup(int warmup) {
    const int steady = total_ - warmup;
    for (int k = 0; k < warmup; ++k) {
      add({.receive_forward = has_previous_});
      add_pass(Direction::kForward, k);
      add({.send_forward = has_next_});
    }
    if (steady > 0) add({.receive_forward = has_previous_});
    for (int k = 0; k < total_; ++k) {
      if (k < steady) add_pass(Direction::kForward, warmup + k);
      add({.send_forward = has_next_ && k < steady, .receive_backward = has_next_});
      add_pass(Direction::kBackward, k);
      add({.receive_forward = has_previous_ && k + 1 < steady, .send_backward = has_previous_});
    }
    return actions_;
  }

  // Between chunks, the last stage feeds the first.
  void interleave_forward(int k, Exchange& exchange) {
    add_pass(Direction::kForward, k);
    exchange.send_forward = has_next_ || round_of(k) < chunks_ - 1;
    exchange.receive_forward = k + 1 < total_ && (has_previous_ || round_of(k + 1) > 0);
  }

  void interleave_backward(int k, Exchange& exchange) {
    add_pass(Direction::kBackward, k);
    exchange.send_backward = has_previous_ || round_of(k) < chunks_ - 1;
    exchange.receive_backward = k + 1 < total_ && (has_next_ || round_of(k + 1) > 0);
  }

  /// How many chunks of this stage the microbatch of pass `k` has been through.
  int round_of(int k) const { return k / stages_ % chunks_; }

  void add_pass(Direction direction, int k) {
    const int chunk = direction == Direction::kForward ? round_of(k) : chunks_ - 1 - round_of(k);
    actions_.emplace_back(Pass{direction, k / (stages_ * chunks_) * stages_ + k % stages_, chunk});
  }

  void add(Exchange legs) {
    if (legs.send_forward || legs.receive_forward || legs.send_backward || legs.receive_backward)
      actions_.emplace_back(legs);
  }

  int stages_;
  int chunks_;
  int total_;
  int later_stages_;
  bool has_previous_;
  bool has_next_;
  std::vector<Action> actions_;
};

}  // namespace

std::vector<Action> schedule_of(const Scenario& job, int stage) {
  Scheduler scheduler(job, stage);
  if (job.layout == Layout::kInterleaved) return scheduler.interleaved();
  return job.layout == Layout::kGPipe ? scheduler.gpipe() : scheduler.one_f_one_b();
}

}  // namespace stepwatch::sim
