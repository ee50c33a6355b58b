#include "runtime/recorder/events/lane.h"

#include <sys/prctl.h>

#include <algorithm>
#include <span>

#include "runtime/recorder/host/host.h"

namespace stepwatch::recorder {
namespace {

constexpr RangeId kIdsPerBlock = 256;

constinit std::atomic<RangeId> next_id_block = 0;

}  // namespace

RangeId range_ids_issued() noexcept { return next_id_block.load(std::memory_order_relaxed); }

Lane::Lane(Storage& storage, std::uint32_t index)
    : header_(&storage.header()), storage_(&storage), block_(storage.make_block()), index_(index) {}

void Lane::begin_thread() noexcept {
  const BusyScope busy(*this);
  thread_ = {.id = calling_thread(), .serial = thread_.serial + 1};
  ::prctl(PR_GET_NAME, thread_.name.data());
  if (writer_.has_room()) {
    put(thread_);
  } else {
    take_chunk();
  }
}

void Lane::end_thread() noexcept {
  const BusyScope busy(*this);
  if (make_room()) put(recording::ThreadEndRecord{now()});
  stacks_.fill({});
  open_count_ = 0;
}

template <class Matches>
Lane::OpenRange* Lane::find_open(Matches matches) noexcept {
  for (std::size_t i = open_count_; i-- > 0;) {
    if (matches(open_[i])) return &open_[i];
  }
  return nullptr;
}

void Lane::forget(OpenRange* range) noexcept {
  if (range != nullptr) std::copy(range + 1, open_.data() + open_count_--, range);
}

void Lane::mark(DomainId domain, std::string_view name) noexcept {
  const std::uint32_t slot = writer_.label(domain, name).slot;
  writer_.put(recording::Kind::kMark, slot, now());
  writer_.commit();
}

int Lane::push(DomainId domain, std::string_view name, stepwatch_stream stream) noexcept {
  if (open_count_ == kMostOpen) thin_out();
  const ChunkWriter::Label label = writer_.label(domain, name);
  return put_push(domain, label, name.size(), now(), stream);
}

stepwatch_stream Lane::stream_on_top(DomainId domain) noexcept {
  const OpenRange* top = find_open([&](const OpenRange& open) { return is_on_top(open, domain); });
  return top != nullptr ? top->stream : stepwatch_stream{};
}

int Lane::pop(DomainId domain) noexcept {
  if (stacks_[domain].depth == 0) return -1;
  forget(find_open([&](const OpenRange& open) { return is_on_top(open, domain); }));
  return put_pop(domain, now());
}

RangeId Lane::start(DomainId domain, std::string_view name) noexcept {
  if (open_count_ == kMostOpen) thin_out();
  if (!is_next_id_free()) find_free_id();
  const ChunkWriter::Label label = writer_.label(domain, name);
  return put_start(domain, label, name.size(), now());
}

void Lane::end(RangeId id) noexcept {
  if (!is_near(id)) writer_.put(recording::FarEndRecord{id});
  put_end(id, now());
  forget(find_open([id](const OpenRange& open) { return open.id == id; }));
}

template <class Matches>
void Lane::forget_all(Matches matches) noexcept {
  open_count_ -= std::ranges::remove_if(std::span(open_).first(open_count_), matches).size();
}

void Lane::catch_up(DomainId domain, Generation generation) noexcept {
  const BusyScope busy(*this);
  if (stacks_[domain].depth > 0 && make_room()) put(recording::ClearRecord{domain});
  forget_all([domain](const OpenRange& open) { return open.id == 0 && open.domain == domain; });
  stacks_[domain] = {generation, 0};
}

void Lane::forget_ended() noexcept {
  forget_all([this](const OpenRange& open) { return open.id != 0 && !is_open(open.id); });
}

void Lane::thin_out() noexcept {
  forget_ended();
  if (open_count_ < kMostOpen) return;
  std::size_t place = 0;
  forget_all([&place](const OpenRange& open) {
    ++place;
    return open.id != 0 && place > kMostOpen / 8 && place <= kMostOpen * 5 / 8;
  });
}

void Lane::find_free_id() noexcept {
  // If ranges have been leaked all over the table, one of them has to give way.
  for (int tries = 8;; ++next_id_) {
    if (next_id_ == ids_end_) {
      next_id_ = next_id_block.fetch_add(kIdsPerBlock, std::memory_order_relaxed);
      ids_end_ = next_id_ + kIdsPerBlock;
    }
    // The table, and some MSTX clients, keep only the low half of an id.
    if (static_cast<std::uint32_t>(next_id_) == 0) continue;
    if (observe(open_id_slot(next_id_)) == 0 || --tries == 0) break;
  }
  writer_.put(recording::NextIdRecord{next_id_});
}

void Lane::set_names_aside() noexcept {
  std::span<char> room = aside_;
  for (OpenRange& open : std::span(open_).first(open_count_)) {
    if (open.name == nullptr) continue;
    // The domain's name is charged too, which bounds what the new chunk has to repeat.
    const std::size_t cost = open.name_size + domains::name_of(open.domain).size();
    if (cost > room.size()) {
      open.name = nullptr;
      continue;
    }
    std::memmove(room.data(), open.name, open.name_size);
    open.name = room.data();
    room = room.subspan(cost);
  }
}

void Lane::repeat_what_is_open() noexcept {
  writer_.put(thread_);
  writer_.put(recording::NextIdRecord{next_id_});
  for (DomainId domain = 0; domain < stacks_.size(); ++domain) {
    if (stacks_[domain].depth > 0)
      writer_.put(recording::DepthRecord{domain, stacks_[domain].depth});
  }
  for (OpenRange& open : std::span(open_).first(open_count_)) {
    if (open.name == nullptr) continue;
    const ChunkWriter::Label label = writer_.label(open.domain, {open.name, open.name_size});
    open.name = label.text;
    writer_.put(recording::CarriedRecord{open.start, open.id, label.slot, open.depth});
  }
  writer_.commit();
}

bool Lane::take_chunk() noexcept {
  const ScopedSignalBlock signal_block;
  forget_ended();
  set_names_aside();
  recording::Chunk* chunk = storage_->exchange(index_, block_);
  writer_.begin(chunk, index_, sequence_++);
  if (chunk == nullptr) return false;
  repeat_what_is_open();
  storage_->announce(index_, *chunk);
  return true;
}

}  // namespace stepwatch::recorder
