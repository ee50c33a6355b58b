#pragma once

#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/conditions.h"
#include "sim/program.h"

namespace stepwatch::sim {

/// What PyTorch, CUDA and NCCL offer to one rank's training loop. It writes the calls down as a
/// program, with what each costs.
class Host {
 public:
  Host(const Conditions& conditions, Rank rank);

  void begin_step(int step);
  void end_step();
  /// Keys the coming random numbers to a place in the step, whatever came before it.
  template <class... Keys>
  void seek(Keys... keys) {
    dice_ = Dice(conditions_->random(Topic::kWork).at(rank_, step_, keys...));
  }

  /// `name` must outlive the program.
  void open(std::string_view name);
  void close();
  void work(Nanos length) { pending_ += length; }

  /// These return the kernel's index. A communicator's stream first waits for the compute stream.
  int compute(std::string_view name, Nanos length);
  int communicate(std::span<const Leg> legs);
  int communicate(const Message& collective);

  /// Holds back the compute stream, and not the host, as `Work.wait()` does.
  void wait_for(int kernel) { frontier_.push_back(kernel); }
  void synchronize(int kernel);
  /// As `.item()` does.
  void read_back();

  Program finish() { return std::move(program_); }

 private:
  int launch(Kernel kernel);
  void add(Instruction instruction);
  double jitter() { return conditions_->job().noise.jitter * dice_.next().normal(); }

  const Conditions* conditions_;
  Rank rank_;
  int step_ = 0;
  Dice dice_;
  Program program_;
  /// The host's time for a launch in this step.
  Nanos launch_ = 0;
  /// Host work that the next instruction follows.
  Nanos pending_ = 0;
  std::vector<std::string_view> ranges_;
  /// The kernels after which the compute stream has nothing left to do or wait for.
  std::vector<int> frontier_;
  /// By group.
  std::map<int, int> streams_;
  /// In this step, by channel.
  std::map<int, int> leg_counts_;
};

}  // namespace stepwatch::sim
