#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

/// The layout of a recording. docs/recording-format.md explains it, and what may change.
namespace stepwatch::recording {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x89SWATCH\n";
constexpr std::uint32_t kVersion = 2;
constexpr std::string_view kExtension = ".stepwatch";

/// A file is a header block and then chunks, all of this size: a whole page on every platform.
constexpr std::size_t kBlockBytes = std::size_t{64} << 10;
constexpr std::uint64_t offset_of_chunk(std::uint32_t chunk) {
  return (std::uint64_t{chunk} + 1) * kBlockBytes;
}

constexpr std::size_t kMostLanes = 4096;
constexpr std::size_t kLongestName = 1024;
constexpr std::size_t kLongestDomainName = 255;
constexpr std::int64_t kNone = -1;

/// A reading of the process's clock, whose rate the anchors tell.
using Ticks = std::uint64_t;
using RangeId = std::uint64_t;
using MarkerId = std::uint64_t;
using OperationId = std::uint64_t;

enum class State : std::uint32_t {  // NOLINT(performance-enum-size)
  kRecording,
  kStopped,
  /// `code` is the exit status.
  kExited,
  /// `code` is an errno value.
  kFailed,
};

/// Text is padded with zeros.
struct Identity {
  std::array<char, 8> magic;
  std::uint32_t version;
  /// The file is a copy that lags behind, made for a file system that is unsafe to map.
  std::uint32_t is_mirror;
  std::int64_t process;
  std::array<char, 128> run;
  std::array<char, 128> host;
  std::array<char, 40> boot;
  std::array<char, 64> program;
};

/// Each member changes on its own, by an atomic store.
struct Progress {
  std::int64_t rank = kNone;
  std::int64_t world_size = kNone;
  State state = State::kRecording;
  std::int32_t code = 0;
  Ticks ended_at = 0;
  /// How many chunks the file has, and how many lanes have been used.
  std::uint32_t chunks = 0;
  std::uint32_t lanes = 0;
  /// When the latest chunk that has been overwritten was full.
  Ticks dropped_until = 0;
  /// The latest step, when it began or ended, and the thread that began it.
  std::int64_t step = kNone;
  Ticks step_began = 0;
  std::int64_t step_thread = 0;
  std::uint32_t is_between_steps = 1;
  /// A control::Level.
  std::uint32_t level = 0;
  /// When the level last went off. No range that began before is known to be open.
  Ticks paused_at = 0;
  /// How much of the control file has been followed.
  std::uint64_t control_offset = 0;
  /// Calls of threads for which there was no lane.
  std::uint64_t lost_calls = 0;
  /// Markers that could not be put on their stream, or not be read.
  std::uint64_t lost_markers = 0;
};

/// One moment on three clocks.
struct Anchor {
  Ticks ticks = 0;
  std::int64_t monotonic = 0;
  std::int64_t wall = 0;
  /// Tells a whole anchor from an empty or half-written one.
  std::uint64_t check = 0;

  constexpr std::uint64_t checksum() const {
    return ~(ticks + 3 * static_cast<std::uint64_t>(monotonic) +
             5 * static_cast<std::uint64_t>(wall));
  }
};

/// As stepwatch_recovery.
struct RecoveryEntry {
  /// Zero while the entry is empty, and stored last.
  std::uint64_t serial;
  std::int64_t number;
  std::int64_t step;
  std::int64_t rank;
  std::int64_t cost;
  std::int64_t bytes;
  std::array<char, 20> cause;
  std::array<char, 16> outcome;
  std::array<char, 20> reason;
};

/// Where a process comes from, which tells jobs and their attempts apart. 0 is unknown.
struct Lineage {
  /// The same for the processes on one host that descend from one `stepwatch run` or `start`.
  std::uint64_t launch;
  /// The nearest ancestor that records as the same rank.
  std::int64_t parent;
  /// Processes of the rank whose recordings were removed, or never begun, for want of room.
  std::uint64_t dropped_processes;
  /// Hashes of torchrun's run id, and of Slurm's job step or the PMIx namespace.
  std::uint64_t rendezvous_id;
  std::uint64_t job_step;
  /// One more than the launcher's count of restarts.
  std::uint32_t attempt;
  /// Where the ranks meet. The port is stored last.
  std::uint32_t port;
  std::array<char, 96> address;
};

/// What tells a standstill from a long step, and one death from the next. 0 is unknown.
struct Pulse {
  /// Renewed far more often than the heartbeat.
  Ticks seen_at;
  /// Of the steps after the first, which often compiles, and of the pauses between those.
  Ticks longest_step;
};

constexpr std::size_t kMostRecoveries = 32;
constexpr std::size_t kAnchorsPerRing = 448;
constexpr std::size_t kOpenIdSlots = 4096;

struct Header {
  Identity identity;
  Progress progress;
  Anchor first_anchor;
  /// A ring of the latest.
  std::array<RecoveryEntry, kMostRecoveries> recoveries;
  Lineage lineage;
  Pulse pulse;
  std::array<std::byte, 80> reserved;
  /// Two rings, of anchors a second and half an hour apart. The newest is the heartbeat.
  std::array<Anchor, kAnchorsPerRing> recent_anchors;
  std::array<Anchor, kAnchorsPerRing> sparse_anchors;
  /// For each lane, one more than the chunk that it writes to.
  std::array<std::uint32_t, kMostLanes> lane_chunks;
  /// The low half of the id of each start/end range that is open, at the id's remainder.
  std::array<std::uint32_t, kOpenIdSlots> open_ids;
};
static_assert(sizeof(Identity) == 384 && sizeof(Progress) == 112 && sizeof(Header) == kBlockBytes);

constexpr bool is_open(const Header& header, RangeId id) {
  return header.open_ids[id % kOpenIdSlots] == static_cast<std::uint32_t>(id);
}

/// A record is a word of kind (3 bits), operand (10) and delta (19), from the lowest bit up.
using Word = std::uint32_t;
constexpr unsigned kKindBits = 3;
constexpr unsigned kOperandBits = 10;
constexpr unsigned kDeltaBits = 19;
/// How many label slots and domains there are, and how far back kEnd reaches.
constexpr std::uint32_t kOperands = 1U << kOperandBits;
constexpr std::uint32_t kDeltas = 1U << kDeltaBits;

/// The delta is the ticks since the chunk's previous short record, except where noted.
enum class Kind : std::uint8_t {
  /// The operand is a Type, and the delta counts the words that follow.
  kLong,
  /// The operand is a label slot.
  kPush,
  /// The operand is a domain.
  kPop,
  /// The operand is a label slot. The range takes the lane's next id.
  kStart,
  /// The operand is the lane's next id less the range's.
  kEnd,
  /// The operand is a label slot.
  kMark,
  /// All bits above the kind count units of kDeltas ticks that pass.
  kGap,
};

constexpr Word make_word(Kind kind, std::uint32_t operand, std::uint32_t delta) {
  return static_cast<Word>(kind) | operand << kKindBits | delta << (kKindBits + kOperandBits);
}
constexpr Kind kind_of(Word word) { return static_cast<Kind>(word & ((1U << kKindBits) - 1)); }
constexpr std::uint32_t operand_of(Word word) { return (word >> kKindBits) & (kOperands - 1); }
constexpr std::uint32_t delta_of(Word word) { return word >> (kKindBits + kOperandBits); }
constexpr std::uint32_t kLongestGap = UINT32_MAX >> kKindBits;
constexpr Word make_gap(std::uint32_t units) {
  return static_cast<Word>(Kind::kGap) | units << kKindBits;
}
constexpr Ticks length_of_gap(Word word) { return Ticks{word >> kKindBits} << kDeltaBits; }

constexpr std::uint32_t kChunkMagic = 0x4b4e4843;  // "CHNK"

struct ChunkHeader {
  /// Zero until the chunk's first records are whole.
  std::uint32_t magic;
  /// How many words are whole. It is stored after them, so no record is ever torn.
  std::uint32_t used;
  std::uint32_t lane;
  /// Counts the lane's chunks from 0.
  std::uint32_t sequence;
  /// What the first delta counts from.
  Ticks base;
};

constexpr std::size_t kChunkWords = (kBlockBytes - sizeof(ChunkHeader)) / sizeof(Word);

struct Chunk {
  ChunkHeader header;
  std::array<Word, kChunkWords> words;
};
static_assert(sizeof(Chunk) == kBlockBytes);

/// The types of long records. A reader skips those that it does not know.
enum class Type : std::uint8_t {
  kThread = 1,
  kThreadEnd,
  kLabel,
  kNextId,
  kFarEnd,
  kClear,
  kDepth,
  kCarried,
  kStep,
  kMarker,
  kDeviceTime,
  kMemory,
  kTime,
  kLaunch,
  kIssue,
  kFinish,
  kAwait,
  kPoll,
  kVitals,
  kNote,
};

/// Opens every chunk, and comes again when another thread takes the lane over.
struct ThreadRecord {
  static constexpr Type kType = Type::kThread;
  std::int64_t id;
  /// Counts the lane's threads, since the system reuses ids.
  std::uint64_t serial;
  std::array<char, 16> name;
};

struct ThreadEndRecord {
  static constexpr Type kType = Type::kThreadEnd;
  Ticks time;
};

// Labels in these domains are no names, but a collective's operation, a launch's details and a
// group.
constexpr std::uint16_t kCollectiveDomain = kOperands - 3;
constexpr std::uint16_t kDetailsDomain = kOperands - 2;
constexpr std::uint16_t kGroupDomain = kOperands - 1;

/// In place of an operation, this makes a collective's range a wait for those of AwaitRecords.
constexpr std::string_view kWaitLabel = "(wait)";

/// A group's label is its size, its name and description with a zero after each, and then these. A
/// group whose members are unknown, or do not fit, has none.
struct RankRun {
  std::int32_t first;
  std::int32_t count;
  std::int32_t stride;
};

/// Fills a slot for the rest of the chunk. The domain's name and the name follow.
struct LabelRecord {
  static constexpr Type kType = Type::kLabel;
  std::uint16_t slot;
  std::uint16_t domain;
  std::uint16_t domain_bytes;
  std::uint16_t name_bytes;
};

/// Stands in for a gap of more than a day or so: the next delta counts from here.
struct TimeRecord {
  static constexpr Type kType = Type::kTime;
  Ticks time;
};

struct NextIdRecord {
  static constexpr Type kType = Type::kNextId;
  RangeId id;
};

/// The next kEnd with the operand 0 ends this range.
struct FarEndRecord {
  static constexpr Type kType = Type::kFarEnd;
  RangeId id;
};

/// The thread's stack in a domain is given up, since pushes or pops may have been missed.
struct ClearRecord {
  static constexpr Type kType = Type::kClear;
  std::uint32_t domain;
};

/// With CarriedRecord, repeats at the start of a chunk what is open, for a reader that begins here.
struct DepthRecord {
  static constexpr Type kType = Type::kDepth;
  std::uint32_t domain;
  std::uint32_t depth;
};

struct CarriedRecord {
  static constexpr Type kType = Type::kCarried;
  Ticks start;
  /// 0 for a push.
  RangeId id;
  std::uint32_t slot;
  std::uint32_t depth;
};

enum class StepEnd : std::uint64_t {  // NOLINT(performance-enum-size)
  kFinished,
  kCut,
  /// It was no step, and nor was any before it.
  kVoid,
};

/// Ends the process's step, and begins another unless `number` is kNone.
struct StepRecord {
  static constexpr Type kType = Type::kStep;
  Ticks time;
  std::int64_t number;
  StepEnd end;
};

/// The lane's next mark, or beginning or end of a range, has this marker on a stream.
struct MarkerRecord {
  static constexpr Type kType = Type::kMarker;
  MarkerId id;
};

struct DeviceTimeRecord {
  static constexpr Type kType = Type::kDeviceTime;
  MarkerId marker;
  /// In nanoseconds. Only times of one stream can be compared.
  std::int64_t time;
  std::uint64_t stream;
};

/// The device had passed the marker by this time, which ties its stream's clock to the host's.
struct PollRecord {
  static constexpr Type kType = Type::kPoll;
  MarkerId marker;
  Ticks time;
};

/// A collective, send or receive has been handed to its library. Negative numbers are unknown.
struct IssueRecord {
  static constexpr Type kType = Type::kIssue;
  /// It was queued on a stream, whether or not a marker could be put before it.
  static constexpr std::uint32_t kOnStream = 1;
  /// It went into a graph, whose replays are not seen.
  static constexpr std::uint32_t kCaptured = 2;
  /// The library itself has told of it, and a framework may have too.
  static constexpr std::uint32_t kOfLibrary = 4;

  Ticks time;
  OperationId id;
  MarkerId marker;
  std::int64_t sequence;
  std::int64_t bytes;
  std::int32_t peer;
  std::uint32_t kind_slot : kOperandBits;
  /// The same as `kind_slot` if there is no group.
  std::uint32_t group_slot : kOperandBits;
  std::uint32_t flags : 32 - 2 * kOperandBits;
};
static_assert(sizeof(IssueRecord) == 48);

/// An operation has ended: now or, if it is on a stream, at the marker. The last of these counts.
struct FinishRecord {
  static constexpr Type kType = Type::kFinish;
  Ticks time;
  OperationId id;
  MarkerId marker;
  /// How long its kernel ran, in nanoseconds; negative if unknown.
  std::int64_t length;
};

/// A wait has one for each operation that it is for, or else one with the operation 0.
struct AwaitRecord {
  static constexpr Type kType = Type::kAwait;
  RangeId wait;
  OperationId operation;
  std::uint64_t is_on_stream;
};

/// Why a device runs below its full clock.
enum Throttle : std::int16_t {  // NOLINT(performance-enum-size,*-use-enum-class): these are bits.
  kByPower = 1,
  kByTemperature = 2,
  kByHardware = 4,
  kBySetting = 8,
};

/// Of a step that has ended. Negative numbers are unknown.
struct VitalsRecord {
  static constexpr Type kType = Type::kVitals;
  std::int64_t step = kNone;
  /// Nanoseconds in which its thread ran, and in which that was ready but had no CPU.
  std::int64_t cpu = kNone;
  std::int64_t run_queue = kNone;
  std::int64_t input = kNone;
  std::int32_t megahertz = kNone;
  std::int16_t celsius = kNone;
  std::int16_t throttles = kNone;
};

/// The values are those of stepwatch_note_kind.
enum class Note : std::uint32_t {  // NOLINT(performance-enum-size)
  kStack,
  kException,
  kFailedWait,
};

/// A piece of a text about why the process stands still or has failed. The bytes follow.
struct NoteRecord {
  static constexpr Type kType = Type::kNote;
  Ticks time;
  Note note;
  /// Where in the text the piece begins.
  std::uint16_t offset;
  std::uint16_t bytes;
};

enum class MemoryAction : std::uint16_t {  // NOLINT(performance-enum-size)
  kRegisterHeap,
  kUnregisterHeap,
  kRegisterRegion,
  kUnregisterRegion,
  /// `size` is what an allocator has in use, and `address` its peak.
  kUsage,
};

struct MemoryRecord {
  static constexpr Type kType = Type::kMemory;
  Ticks time;
  std::uint64_t address;
  std::uint64_t size;
  std::int32_t device;
  std::uint16_t slot;
  MemoryAction action;
};

struct LaunchRecord {
  static constexpr Type kType = Type::kLaunch;
  static constexpr Ticks kLongest = (Ticks{1} << 44) - 1;
  Ticks start;
  Ticks length : 44;
  std::uint64_t slot : kOperandBits;
  /// The same as `slot` if there are no details.
  std::uint64_t details_slot : kOperandBits;
};
static_assert(sizeof(LaunchRecord) == 16);

}  // namespace stepwatch::recording
