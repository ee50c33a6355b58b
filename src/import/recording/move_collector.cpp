#include "import/recording/move_collector.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/numbers.h"
#include "base/text.h"

namespace stepwatch::recording {
namespace {

using Stage = Call::Stage;

/// Of lines such as `  File "train.py", line 7 in main`, without the frames of our own hooks.
std::vector<StackFrame> parse_frames(std::string_view text) {
  constexpr std::string_view kFile = "  File \"";
  constexpr std::string_view kLine = "\", line ";
  constexpr std::string_view kIn = " in ";
  std::vector<StackFrame> frames;
  for (const auto part : std::views::split(text, '\n')) {
    const std::string_view line(part.begin(), part.end());
    const std::size_t number = line.rfind(kLine);
    const std::size_t name = line.find(kIn, number);
    if (!line.starts_with(kFile) || name == std::string_view::npos || number < kFile.size())
      continue;
    const std::string_view file = line.substr(kFile.size(), number - kFile.size());
    if (contains_any(file, {"/stepwatch/_", "/stepwatch/torch/_"})) continue;
    frames.push_back({to_valid_utf8(file),
                      parse_digits(line.substr(0, name).substr(number + kLine.size())),
                      to_valid_utf8(line.substr(name + kIn.size()))});
  }
  return frames;
}

}  // namespace

bool MoveCollector::is_of_step(ThreadIndex thread) const {
  const Thread& known = profile_->threads[thread];
  return known.id == step_thread_ || known.is_autograd;
}

bool MoveCollector::counts(const BegunRange& range, ThreadIndex thread) const {
  return is_of_step(thread) && profile_->names[range.decoded.name] != "gc";
}

void MoveCollector::on_range(const BegunRange& range, ThreadIndex thread, Moment end,
                             const OpenRanges& /*open*/) {
  if (!counts(range, thread)) return;
  begun_at_ = std::max(begun_at_, range.start);
  ended_at_ = std::max(ended_at_, end.time);
  if (range.decoded.role == LabelRole::kWait)
    waits_.push_back({range.id, {range.start, range.marker}, end});
}

void MoveCollector::on_left_open(const BegunRange& range, ThreadIndex thread,
                                 bool has_thread_ended) {
  if (counts(range, thread)) begun_at_ = std::max(begun_at_, range.start);
  // A start/end range can outlive its thread; a push cannot.
  if (range.way == BegunRange::Way::kStart ||
      (range.way == BegunRange::Way::kPush && !has_thread_ended)) {
    open_.emplace_back(range, thread);
  }
}

void MoveCollector::on_mark(const DecodedLabel& /*label*/, ThreadIndex thread, Moment when) {
  if (is_of_step(thread)) ended_at_ = std::max(ended_at_, when.time);
}

void MoveCollector::on_step(const StepRecord& record, ThreadIndex /*thread*/, Nanos time) {
  if (record.number >= 0) step_began_ = std::max(step_began_, time);
}

void MoveCollector::on_poll(MarkerId /*marker*/, Nanos time) {
  ended_at_ = std::max(ended_at_, time);
}

void MoveCollector::on_issue(const IssueRecord& record, const CollectiveId& id, ThreadIndex thread,
                             Nanos time) {
  if ((record.flags & (IssueRecord::kOfLibrary | IssueRecord::kCaptured)) != 0) return;
  issued_.push_back({record.id, record.marker, id});
  if (is_of_step(thread)) begun_at_ = std::max(begun_at_, time);
}

void MoveCollector::on_note(const NoteRecord& record, std::string_view piece, Nanos time) {
  if (record.note == Note::kFailedWait) wait_failures_.push_back(time);
  if (record.note >= Note::kFailedWait) return;
  Noted& noted = notes_.at(static_cast<std::size_t>(record.note));
  if (record.offset == 0 && time >= noted.time) noted = {time};
  if (time == noted.time && record.offset == noted.text.size()) noted.text += piece;
}

void MoveCollector::set_stage(RangeId wait, Stage stage) {
  for (const AwaitRecord& await : std::ranges::equal_range(awaits_, wait, {}, &AwaitRecord::wait)) {
    const auto one = std::ranges::lower_bound(issued_, await.operation, {}, &Issued::id);
    if (one != issued_.end() && one->id == await.operation)
      one->stage = std::max(one->stage, stage);
  }
}

/// The first of those that have failed since the last one that has not.
const MoveCollector::Wait* MoveCollector::find_failed_wait() const {
  const Wait* failed = nullptr;
  for (auto wait = waits_.rbegin(); wait != waits_.rend() && wait->end.time >= step_began_;
       ++wait) {
    const auto failure = std::ranges::lower_bound(wait_failures_, wait->start.time);
    if (failure == wait_failures_.end() || *failure > wait->end.time) break;
    failed = &*wait;
  }
  return failed;
}

const MoveCollector::Wait* MoveCollector::follow_waits(const Wait* failed) {
  // They are on one stream, so all before one that has been passed have been too.
  const std::span sound(waits_.data(), failed != nullptr ? failed - waits_.data() : waits_.size());
  std::size_t passed = sound.size();
  while (passed > 0 && !has_passed(sound[passed - 1].end.marker)) --passed;
  for (const Wait& wait : sound.first(passed)) set_stage(wait.id, Stage::kFinished);
  return passed < sound.size() ? &sound[passed] : nullptr;
}

void MoveCollector::list_calls(LastMoves& moves, std::int64_t world_size) const {
  const StringPool& names = profile_->names;
  std::map<NameId, Operation> kinds;
  std::map<NameId, std::optional<std::int64_t>> sizes;
  // A marker from before those that were read has been passed long ago.
  const MarkerId first_read = passed_.empty() ? 0 : std::ranges::min(passed_);
  for (const auto& [number, marker, id, stage] : issued_) {
    const auto [kind, is_new] = kinds.try_emplace(id.operation.value_or(NameId()));
    if (is_new) kind->second = operation_named(names[kind->first]);
    if (id.group) sizes[*id.group] = id.group_size;
    const bool is_queued = stage == Stage::kIssued && marker > first_read && !has_passed(marker);
    moves.calls.push_back({std::string(id.group ? names[*id.group] : ""), kind->second, id.sequence,
                           id.peer, is_queued ? Stage::kQueued : stage});
  }
  for (const ProcessGroup& group : profile_->groups)
    moves.groups.push_back(
        {std::string(names[group.name]), group.members, sizes[group.name] == world_size});
}

void MoveCollector::add_notes(LastMoves& moves) const {
  const auto& [stack, exception] = notes_;
  moves.exception = to_valid_utf8(exception.text.substr(0, exception.text.find('\n')));
  moves.raised_at = exception.time;
  if (!moves.exception.empty()) {
    moves.stack = parse_frames(exception.text);
  } else if (stack.time >= moves.moved_at) {
    moves.stack = parse_frames(stack.text);
  }
}

LastMoves MoveCollector::finish(const Progress& progress, const Clock& clock) {
  std::ranges::sort(issued_, {}, &Issued::id);
  std::ranges::sort(awaits_, {}, &AwaitRecord::wait);
  std::ranges::sort(waits_, {}, [](const Wait& wait) { return wait.start.time; });
  std::ranges::sort(wait_failures_);

  // The last boundary of a process that has ended is only that of its exit.
  const Nanos boundary = clock.at(progress.step_began);
  if (progress.is_between_steps == 0) step_began_ = std::max(step_began_, boundary);
  if (progress.state == State::kRecording) ended_at_ = std::max(ended_at_, boundary);

  LastMoves moves{.moved_at = std::max({begun_at_, step_began_, clock.lifetime().start})};
  const Wait* failed = find_failed_wait();
  if (failed != nullptr) {
    moves.moved_at = failed->start.time;
    moves.wait_failed_at = failed->end.time;
    set_stage(failed->id, Stage::kBlocking);
  } else if (notes_.back().text.empty() && progress.code == 0) {
    moves.moved_at = std::max(moves.moved_at, ended_at_);
  }
  if (const Wait* pending = follow_waits(failed); pending != nullptr) {
    if (has_passed(pending->start.marker)) set_stage(pending->id, Stage::kBlocking);
    moves.is_device_stuck = !has_passed(pending->start.marker) && progress.lost_markers == 0;
  } else {
    for (const auto& [range, thread] : open_) {
      if (range.decoded.role == LabelRole::kWait && is_of_step(thread))
        set_stage(range.id, Stage::kBlocking);
    }
  }
  list_calls(moves, progress.world_size);
  // A collective that is only a range, or a wait for who knows what, names no group.
  for (const auto& [range, thread] : open_) {
    const LabelRole role = range.decoded.role;
    if ((role == LabelRole::kCollective || role == LabelRole::kWait) && is_of_step(thread) &&
        std::ranges::count(moves.calls, Stage::kBlocking, &Call::stage) == 0)
      moves.calls.push_back({.stage = Stage::kBlocking});
  }
  add_notes(moves);
  return moves;
}

}  // namespace stepwatch::recording
