#include "sim/conditions.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace stepwatch::sim {
namespace {

template <class Items, class Item>
bool is_among(const Item& item, const Items& items) {
  return std::ranges::find(items, item) != items.end();
}

/// What each link carries, as in NCCL's definition of bus bandwidth.
double bytes_on_link(const Message& message, std::size_t parties) {
  const auto bytes = static_cast<double>(std::max(message.bytes_in, message.bytes_out));
  if (message.peer) return bytes;
  const double share = 1 - 1 / static_cast<double>(parties);
  return bytes * share * (message.operation == Operation::kAllReduce ? 2 : 1);
}

}  // namespace

Conditions::Conditions(const Scenario& job, bool is_twin)
    : job_(&job), topology_(job), fault_(is_twin ? Fault{} : job.fault) {
  if (is_twin && job.fault.type == FaultType::kSlowStage)
    layer_size_ += static_cast<double>(job.fault.extra_layers) / (job.layers * job.stages);
  if (fault_.type == FaultType::kSequenceLengths) mean_length_ = mean_power_of_lengths(1);
  if (is_twin && job.fault.type == FaultType::kSequenceLengths)
    attention_size_ = Conditions(job, false).mean_power_of_lengths(2);
}

bool Conditions::is_active(FaultType type, int step) const {
  return fault_.type == type && step >= fault_.first_step &&
         (fault_.steps.empty() || is_among(step, fault_.steps));
}

bool Conditions::strikes(FaultType type, Rank rank, int step) const {
  return is_active(type, step) && is_among(rank, fault_.ranks);
}

double Conditions::device_factor(Rank rank, int step,
                                 std::span<const std::string_view> ranges) const {
  const double own = 1 + job_->noise.device_spread * random(Topic::kDevice).at(rank).centred();
  const bool is_slow = strikes(FaultType::kSlowDevice, rank, step) &&
                       (fault_.range.empty() || is_among(fault_.range, ranges));
  return is_slow || is_active(FaultType::kSlowdown, step) ? own * fault_.factor : own;
}

double Conditions::host_factor(Rank rank, int step) const {
  return strikes(FaultType::kSlowHost, rank, step) ? fault_.factor : 1;
}

Nanos Conditions::loading(Rank rank, int step) const {
  const double tail = random(Topic::kLoading).at(rank, step).heavy_tail(10) - 1;
  const bool is_late =
      strikes(FaultType::kSlowLoader, rank, step) || is_active(FaultType::kSlowdown, step);
  return scaled(job_->loading, 1 + job_->noise.loading_tail * tail) + (is_late ? fault_.delay : 0);
}

Pause Conditions::pause(Rank rank, int step) const {
  constexpr double kPausesPerStep = 0.15;
  Dice dice(random(Topic::kPause).at(rank, step));
  Pause pause{.is_in_backward = dice.chance(0.3)};
  if (dice.chance(kPausesPerStep / job_->ranks()))
    pause.length = scaled(job_->noise.pause, dice.between(0.2, 1));
  if (fault_.type != FaultType::kStall) return pause;
  for (std::size_t i = 0; i < fault_.steps.size(); ++i) {
    if (fault_.steps[i] != step || fault_.ranks.at(i) != rank) continue;
    pause.length += fault_.delay;
    pause.range = fault_.range;
  }
  return pause;
}

Nanos Conditions::transfer(const Message& message, Rank rank, int step, int channel,
                           int count) const {
  const Group& group = topology_.groups()[message.group];
  const Rank peer = message.peer.value_or(rank);
  const std::array pair = {std::min(rank, peer), std::max(rank, peer)};
  std::span<const Rank> parties = group.members;
  if (message.peer) parties = pair;
  const double bandwidth = share_host(parties) ? job_->host_bandwidth : job_->network_bandwidth;
  const auto hops = static_cast<Nanos>(std::bit_width(parties.size() - 1));
  const Nanos time =
      job_->latency * hops + static_cast<Nanos>(bytes_on_link(message, parties.size()) / bandwidth);
  const bool is_slow = is_active(FaultType::kSlowLink, step) && group.axis == fault_.axis &&
                       std::ranges::equal(parties, fault_.ranks);
  const double jitter =
      2 * job_->noise.jitter * random(Topic::kLink).at(channel, step, count).normal();
  return scaled(time, (1 + jitter) * (is_slow ? fault_.factor : 1));
}

int Conditions::layers_of(int stage) const {
  const bool is_slow = fault_.type == FaultType::kSlowStage && stage == fault_.stage;
  return job_->layers + (is_slow ? fault_.extra_layers : 0);
}

double Conditions::sequence_length(int batch, int step, int microbatch) const {
  if (fault_.type != FaultType::kSequenceLengths) return 1;
  // Most are short.
  const double place = random(Topic::kLength).at(batch, step, microbatch).uniform();
  return (1 + (fault_.factor - 1) * place * place) / mean_length_;
}

double Conditions::mean_power_of_lengths(int power) const {
  double sum = 0;
  for (int batch = 0; batch < job_->data_ranks(); ++batch) {
    for (int step = 1; step <= job_->steps; ++step) {
      for (int i = 0; i < job_->microbatches; ++i)
        sum += std::pow(sequence_length(batch, step, i), power);
    }
  }
  return sum / (job_->data_ranks() * job_->steps * job_->microbatches);
}

double Conditions::expert_load(Rank rank, int step, int microbatch, int layer) const {
  const int experts = job_->experts;
  const Rank first = rank - rank % experts;
  // The group's sequences are pooled before they are routed.
  double load = 0;
  for (Rank member = first; member < first + experts; ++member)
    load += sequence_length(topology_.batch_of(member), step, microbatch) / experts;
  load *=
      1 + job_->noise.jitter * random(Topic::kRouter).at(rank, step, microbatch, layer).normal();
  if (!is_active(FaultType::kHotExpert, step)) return load;
  const Rank hot = fault_.ranks.at(0);
  if (hot / experts != rank / experts) return load;
  return load * (hot == rank ? fault_.factor : (experts - fault_.factor) / (experts - 1));
}

}  // namespace stepwatch::sim
