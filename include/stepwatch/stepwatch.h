/* The recorder's C interface. docs/recording.md is its manual.
 *
 * Every function may be called from any thread at any time, also while the process exits, and
 * does nothing while nothing records and no other tool is attached. A name may be null, is
 * copied, and is cut to 1024 bytes. */
#ifndef STEPWATCH_STEPWATCH_H_
#define STEPWATCH_STEPWATCH_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#define STEPWATCH_EXPORT __attribute__((visibility("default")))
#if __has_attribute(noplt)
#define STEPWATCH_API STEPWATCH_EXPORT __attribute__((noplt))
#else
#define STEPWATCH_API STEPWATCH_EXPORT
#endif

#ifdef __cplusplus
#define STEPWATCH_NOEXCEPT noexcept
extern "C" {
#else
#define STEPWATCH_NOEXCEPT
#endif

/* How much is recorded. */
enum stepwatch_levels {
  STEPWATCH_OFF = 0,
  /* Steps, marks, ranges and memory. */
  STEPWATCH_RANGES = 1,
  /* Also the name, thread and interval of each launch. */
  STEPWATCH_L0 = 2,
  /* Also its details. */
  STEPWATCH_L1 = 3
};

/* Starting and stopping. Under `stepwatch run`, a program needs neither. */

typedef struct stepwatch_options {
  /* sizeof(stepwatch_options), by which later versions can add members. */
  size_t size;
  /* Negative to take it from the launcher's variables. */
  int64_t rank;
  /* The most bytes on disk for the rank, kept by dropping the oldest data. 0 for 1 GiB. */
  uint64_t max_size;
  /* Lists of domain names that end in a null pointer, or null. If both are given, include wins. */
  const char* const* domain_include;
  const char* const* domain_exclude;
  int64_t level;
} stepwatch_options;

#define STEPWATCH_OPTIONS_INIT {sizeof(stepwatch_options), -1, 0, NULL, NULL, STEPWATCH_RANGES}

/* Records into a new file in `folder`, which is created. `options` may be null. Returns 0; or
 * EALREADY if the process records already, and then only the rank is taken; or, after a warning
 * on standard error, another errno value. */
STEPWATCH_API int stepwatch_start(const char* folder,
                                  const stepwatch_options* options) STEPWATCH_NOEXCEPT;
STEPWATCH_API void stepwatch_stop(void) STEPWATCH_NOEXCEPT;
/* For a process that is about to call _exit, which runs no exit handler: without this, it cannot be
 * told from one that was killed. Not for a signal handler, or the child of vfork. */
STEPWATCH_API void stepwatch_before_exit(int status) STEPWATCH_NOEXCEPT;
STEPWATCH_API int stepwatch_is_recording(void) STEPWATCH_NOEXCEPT;

/* For a process that learns its rank late. A negative number leaves that value as it is. */
STEPWATCH_API void stepwatch_set_rank(int64_t rank, int64_t world_size) STEPWATCH_NOEXCEPT;

/* Copies the id of the run being recorded, as snprintf would, and returns its length: 0 if there
 * is none, and at most 127. A child with this in STEPWATCH_RUN_ID records into the same run. */
STEPWATCH_API size_t stepwatch_run_id(char* buffer, size_t size) STEPWATCH_NOEXCEPT;

/* Steps belong to the process, and count from 0. */

/* Ends the previous step and begins the next. */
STEPWATCH_API void stepwatch_step(void) STEPWATCH_NOEXCEPT;
/* The same, but gives the new step this number and counts on from it. */
STEPWATCH_API void stepwatch_step_numbered(int64_t number) STEPWATCH_NOEXCEPT;
/* Ends the step without beginning another. */
STEPWATCH_API void stepwatch_step_end(void) STEPWATCH_NOEXCEPT;

/* For a framework that can tell only afterwards where a step ended. */

enum stepwatch_boundary {
  STEPWATCH_NEXT_STEP = 0,
  STEPWATCH_NO_STEP = 1,
  /* As NO_STEP, and the step that ends was none after all: it gets no length. */
  STEPWATCH_ABANDON_STEP = 2,
  /* The step has failed and gets no length. It begins again, under the same number. */
  STEPWATCH_REPEAT_STEP = 3,
  /* The steps so far were none after all. Step 0 begins. */
  STEPWATCH_FIRST_STEP = 4
};

/* The recorder's clock, in units of its own; 0 while nothing records. */
STEPWATCH_API uint64_t stepwatch_ticks(void) STEPWATCH_NOEXCEPT;
/* Ends the step at `ticks` or, if that is 0, now. */
STEPWATCH_API void stepwatch_step_at(uint64_t ticks, int boundary) STEPWATCH_NOEXCEPT;

/* Marks and ranges, in the default domain and on the host alone. */

STEPWATCH_API void stepwatch_mark(const char* name) STEPWATCH_NOEXCEPT;
/* Returns the depth before the push, or -1 when off. */
STEPWATCH_API int stepwatch_range_push(const char* name) STEPWATCH_NOEXCEPT;
/* Returns the depth after the pop, or -1 when off or if there is nothing to pop. */
STEPWATCH_API int stepwatch_range_pop(void) STEPWATCH_NOEXCEPT;
/* Returns an id that any thread may end, or 0 when off. */
STEPWATCH_API uint64_t stepwatch_range_start(const char* name) STEPWATCH_NOEXCEPT;
/* For ranges of any domain. The id 0 is ignored. */
STEPWATCH_API void stepwatch_range_end(uint64_t id) STEPWATCH_NOEXCEPT;

/* Domains keep the annotations of libraries apart. Each has its own stack on each thread. */

typedef uint32_t stepwatch_domain;
#define STEPWATCH_DEFAULT_DOMAIN ((stepwatch_domain)0)

/* A name always gives the same handle, which outlives stop and start. */
STEPWATCH_API stepwatch_domain stepwatch_domain_create(const char* name) STEPWATCH_NOEXCEPT;
/* Calls in the domain then return as when off, until it is created again. */
STEPWATCH_API void stepwatch_domain_destroy(stepwatch_domain domain) STEPWATCH_NOEXCEPT;

/* Streams give a mark or range a time on the device too. */

enum stepwatch_driver {
  /* A CUstream or cudaStream_t. */
  STEPWATCH_CUDA = 1,
  /* An aclrtStream. */
  STEPWATCH_ACL = 2,
  /* An in-order cl_command_queue with CL_QUEUE_PROFILING_ENABLE. */
  STEPWATCH_OPENCL = 3
};

/* The stream must live until the range has ended. */
typedef struct stepwatch_stream {
  int32_t driver;
  void* handle;
} stepwatch_stream;

/* The clock of another kind of device. None of its calls may wait for the device. */
typedef struct stepwatch_clock {
  /* sizeof(stepwatch_clock) */
  size_t size;
  /* How many events may exist at once in one context. */
  size_t most_events;
  /* On the annotating thread. The context is whatever events can be shared within, or null if the
   * stream takes no marker now. `record` makes the event if that is null, and returns 0. */
  void* (*context_of)(void* stream);
  int (*record)(void* stream, void** event);
  /* On a thread of the recorder. `poll` returns 1 once the device has passed the event, 0 before,
   * and -1 on failure. `elapsed` returns 0. */
  int (*poll)(void* event);
  int (*elapsed)(void* from, void* to, int64_t* nanoseconds);
  void (*destroy)(void* event);
} stepwatch_clock;

/* Returns a `driver` for streams, or 0 if eight have been added. */
STEPWATCH_API int32_t stepwatch_driver_add(const stepwatch_clock* clock) STEPWATCH_NOEXCEPT;
/* Reads the markers that are done by now, and makes no further call of the clock. */
STEPWATCH_API void stepwatch_driver_remove(int32_t driver) STEPWATCH_NOEXCEPT;

/* The general forms. A name is `length` bytes, and `stream` may be null. */

STEPWATCH_API void stepwatch_mark_in(stepwatch_domain domain, const char* name, size_t length,
                                     const stepwatch_stream* stream) STEPWATCH_NOEXCEPT;
STEPWATCH_API int stepwatch_range_push_in(stepwatch_domain domain, const char* name, size_t length,
                                          const stepwatch_stream* stream) STEPWATCH_NOEXCEPT;
STEPWATCH_API int stepwatch_range_pop_in(stepwatch_domain domain) STEPWATCH_NOEXCEPT;
STEPWATCH_API uint64_t stepwatch_range_start_in(stepwatch_domain domain, const char* name,
                                                size_t length,
                                                const stepwatch_stream* stream) STEPWATCH_NOEXCEPT;

/* Starts a range named "communication" that lasts as long as a collective, such as "all_reduce".
 * The ranks' nth of one operation in a step are matched, which tells waiting from transfer. With a
 * stream, it is as long as the device takes over it. stepwatch_range_end ends it. */
STEPWATCH_API uint64_t stepwatch_collective_start(
    const char* operation, size_t length, const stepwatch_stream* stream) STEPWATCH_NOEXCEPT;

/* Communication in full: each operation with its group, and each wait for one. This is what lets
 * the verdict follow overlapped collectives, several groups and pipelines. */

typedef struct stepwatch_group stepwatch_group;

/* `name` is the same on all members. `description`, such as "tp", may be null. `ranks` are the
 * `size` members by their ranks in the job, or null if they are unknown. Equal arguments give the
 * same group, which lasts as long as the process. Returns null beyond 65536 groups. */
STEPWATCH_API const stepwatch_group* stepwatch_group_create(const char* name,
                                                            const char* description,
                                                            const int64_t* ranks,
                                                            size_t size) STEPWATCH_NOEXCEPT;

typedef struct stepwatch_operation {
  /* sizeof(stepwatch_operation) */
  size_t size;
  /* As torch.distributed calls it: "all_reduce", "send", "recv" and so on. */
  const char* kind;
  /* May be null, and each of the next three negative, for unknown. */
  const stepwatch_group* group;
  /* Counts the group's collectives, or its messages of one direction and peer. */
  int64_t sequence;
  /* The larger of what this rank puts in and what it takes out. */
  int64_t bytes;
  /* The other end of a send or receive, by its rank in the job. */
  int64_t peer;
  /* Not 0 if it goes into a graph. Its waits are then unknown. */
  int64_t is_captured;
} stepwatch_operation;

/* Call it just before the library. `stream` is the one that the operation follows, or null for one
 * that runs on the host. Returns an id, or 0 when off. */
STEPWATCH_API uint64_t stepwatch_operation_issue(const stepwatch_operation* operation,
                                                 const stepwatch_stream* stream) STEPWATCH_NOEXCEPT;
/* It has ended by now, or when `stream` gets here. Without this, it ends with its wait. */
STEPWATCH_API void stepwatch_operation_finish(uint64_t id,
                                              const stepwatch_stream* stream) STEPWATCH_NOEXCEPT;
/* Starts a range named "communication", in which the thread or `stream` stands still until these
 * operations have ended. Every operation needs one, also a call that blocks by itself.
 * stepwatch_range_end ends it. */
STEPWATCH_API uint64_t stepwatch_wait_start(const uint64_t* operations, size_t count,
                                            const stepwatch_stream* stream) STEPWATCH_NOEXCEPT;

/* What tells why a step was slow. Its CPU time and run-queue delay are recorded without a call. */

/* Adds to the size of the step's input, in any unit that all ranks share. */
STEPWATCH_API void stepwatch_step_input(int64_t elements) STEPWATCH_NOEXCEPT;
/* From now on, each step has the clock and temperature of this device, by its number in the
 * process. `driver` is STEPWATCH_CUDA or STEPWATCH_ACL. Only the first call counts. */
STEPWATCH_API void stepwatch_watch_device(int32_t driver, int32_t device) STEPWATCH_NOEXCEPT;

/* Levels. `stepwatch control` and Ascend's profiler change the level too. */

STEPWATCH_API int stepwatch_level(void) STEPWATCH_NOEXCEPT;
STEPWATCH_API void stepwatch_set_level(int level) STEPWATCH_NOEXCEPT;
/* Whether `stepwatch watch` has asked where this step's time goes. Ranges that cost too much for
 * every step belong in such a step, and in the domain "module". */
STEPWATCH_API int stepwatch_is_detailed_step(void) STEPWATCH_NOEXCEPT;

/* It is called with the present level, and then after each change, on any thread but one call at a
 * time. It may call the recorder. */
typedef void (*stepwatch_level_callback)(int level, void* user);
STEPWATCH_API uint64_t stepwatch_subscribe(stepwatch_level_callback callback,
                                           void* user) STEPWATCH_NOEXCEPT;
/* When this returns, the callback is not running on another thread, and is not called again. */
STEPWATCH_API void stepwatch_unsubscribe(uint64_t subscription) STEPWATCH_NOEXCEPT;

/* Begins to follow Ascend's profiler if libprofapi.so has been loaded, and returns whether it has.
 * Loading the recorder, subscribing and the first stepwatch_now do this by themselves. */
STEPWATCH_API int stepwatch_find_profiler(void) STEPWATCH_NOEXCEPT;

/* Says that the caller is about to make one annotation both here and through MSTX. Those of this
 * name are then recorded only from here, and reach another MSTX tool only from there. */
STEPWATCH_API void stepwatch_expect_mstx(const char* name) STEPWATCH_NOEXCEPT;

/* Launches, for kernel compilers and custom operators. */

typedef struct stepwatch_tensor {
  /* Such as "float16" and "ND"; either may be null. */
  const char* type;
  const char* format;
  const int64_t* shape;
  uint32_t dimensions;
  uint32_t is_output;
} stepwatch_tensor;

typedef struct stepwatch_launch_details {
  /* sizeof(stepwatch_launch_details) */
  size_t size;
  /* Such as "MatMul" and "AI_CORE"; either may be null. */
  const char* op_type;
  const char* task_type;
  /* Negative if unknown. */
  int64_t blocks;
  const stepwatch_tensor* tensors;
  size_t tensor_count;
} stepwatch_launch_details;

/* As stepwatch_ticks, but 0 below l0. */
STEPWATCH_API uint64_t stepwatch_now(void) STEPWATCH_NOEXCEPT;
/* For a launch on this thread, between two values of stepwatch_now. `details` may be null, and are
 * kept at l1. Returns whether it was recorded: one that began below l0 is not. */
STEPWATCH_API int stepwatch_report_launch(const char* name, size_t length, uint64_t start,
                                          uint64_t end, const stepwatch_launch_details* details)
    STEPWATCH_NOEXCEPT;

/* Memory. A heap is what an allocator has reserved, and a region what it has handed out. Both are
 * known by their domain and address, which is never dereferenced. */

#define STEPWATCH_HOST (-1)

/* `device` is a device's number, or STEPWATCH_HOST. Registering a heap again resizes it. */
STEPWATCH_API void stepwatch_heap_register(stepwatch_domain domain, int32_t device,
                                           const void* address, uint64_t size) STEPWATCH_NOEXCEPT;
STEPWATCH_API void stepwatch_heap_unregister(stepwatch_domain domain,
                                             const void* address) STEPWATCH_NOEXCEPT;
STEPWATCH_API void stepwatch_region_register(stepwatch_domain domain, int32_t device,
                                             const void* address, uint64_t size,
                                             const char* name) STEPWATCH_NOEXCEPT;
STEPWATCH_API void stepwatch_region_unregister(stepwatch_domain domain,
                                               const void* address) STEPWATCH_NOEXCEPT;

/* For an allocator that tells only its totals. `peak` is the most that has been in use, since the
 * start or since it was last reset. */
STEPWATCH_API void stepwatch_memory_usage(stepwatch_domain domain, int32_t device, uint64_t in_use,
                                          uint64_t peak, uint64_t reserved) STEPWATCH_NOEXCEPT;

/* Faults that a job has met, for `summary` and `status` to show. A process keeps its latest 32. */

typedef struct stepwatch_recovery {
  /* sizeof(stepwatch_recovery) */
  size_t size;
  /* Puts the job's recoveries in order. Several processes may report one, with the same number. */
  int64_t number;
  int64_t step;
  /* The rank that had the fault; negative if unknown. */
  int64_t rank;
  int64_t cost_ns;
  int64_t bytes;
  /* Short codes, cut to 19, 15 and 19 bytes. Any may be null. */
  const char* cause;
  const char* outcome;
  const char* reason;
} stepwatch_recovery;

STEPWATCH_API void stepwatch_report_recovery(const stepwatch_recovery* recovery) STEPWATCH_NOEXCEPT;

/* Hangs and crashes, for `status` to explain. */

typedef enum stepwatch_note_kind {
  /* Frames, the innermost first, each on a line as:  File "train.py", line 7 in main */
  STEPWATCH_STACK,
  /* The error that ends the process on one line, and then its frames. */
  STEPWATCH_EXCEPTION,
  /* The wait that is open has failed, as when a peer has gone. It needs no text. */
  STEPWATCH_FAILED_WAIT
} stepwatch_note_kind;

/* Keeps up to 16 KiB of `text`, at any level, if the process has a recording already. */
STEPWATCH_API void stepwatch_note(int kind, const char* text, size_t length) STEPWATCH_NOEXCEPT;

/* The process's one callback, which should note a stack. It runs on a thread of the recorder's when
 * a step stands still for longer than any has taken, and when `status` asks. */
typedef void (*stepwatch_standstill_callback)(void);
STEPWATCH_API void stepwatch_on_standstill(stepwatch_standstill_callback callback)
    STEPWATCH_NOEXCEPT;

/* The rest makes a mark, a range or a launch one load and a branch in the caller while there is
 * nothing to do, and has the compiler measure literal names. Define STEPWATCH_NO_INLINE to do
 * without. */

extern STEPWATCH_EXPORT unsigned stepwatch_active;
#define STEPWATCH_ACTIVE_RANGES 1U
#define STEPWATCH_ACTIVE_LAUNCHES 2U

static inline int stepwatch_is_active(void) STEPWATCH_NOEXCEPT {
  return (int)(__atomic_load_n(&stepwatch_active, __ATOMIC_RELAXED) & STEPWATCH_ACTIVE_RANGES);
}

#ifndef STEPWATCH_NO_INLINE
static inline size_t stepwatch_length(const char* name) STEPWATCH_NOEXCEPT {
  return name != NULL ? __builtin_strlen(name) : 0;
}
static inline void stepwatch_inline_mark(const char* name) STEPWATCH_NOEXCEPT {
  if (stepwatch_is_active() != 0) stepwatch_mark_in(0, name, stepwatch_length(name), NULL);
}
static inline int stepwatch_inline_push(const char* name) STEPWATCH_NOEXCEPT {
  if (stepwatch_is_active() == 0) return -1;
  return stepwatch_range_push_in(0, name, stepwatch_length(name), NULL);
}
static inline int stepwatch_inline_pop(void) STEPWATCH_NOEXCEPT {
  return stepwatch_is_active() != 0 ? stepwatch_range_pop_in(0) : -1;
}
static inline uint64_t stepwatch_inline_start(const char* name) STEPWATCH_NOEXCEPT {
  if (stepwatch_is_active() == 0) return 0;
  return stepwatch_range_start_in(0, name, stepwatch_length(name), NULL);
}
static inline void stepwatch_inline_end(uint64_t id) STEPWATCH_NOEXCEPT {
  if (id != 0) stepwatch_range_end(id);
}
static inline uint64_t stepwatch_inline_now(void) STEPWATCH_NOEXCEPT {
  const unsigned active = __atomic_load_n(&stepwatch_active, __ATOMIC_RELAXED);
  return (active & STEPWATCH_ACTIVE_LAUNCHES) != 0 ? stepwatch_now() : 0;
}
static inline int stepwatch_inline_launch(const char* name, size_t length, uint64_t start,
                                          uint64_t end, const stepwatch_launch_details* details)
    STEPWATCH_NOEXCEPT {
  return start != 0 ? stepwatch_report_launch(name, length, start, end, details) : 0;
}
#define stepwatch_now() stepwatch_inline_now()
#define stepwatch_report_launch(...) stepwatch_inline_launch(__VA_ARGS__)
#define stepwatch_mark(name) stepwatch_inline_mark(name)
#define stepwatch_range_push(name) stepwatch_inline_push(name)
#define stepwatch_range_pop() stepwatch_inline_pop()
#define stepwatch_range_start(name) stepwatch_inline_start(name)
#define stepwatch_range_end(id) stepwatch_inline_end(id)
#endif

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif /* STEPWATCH_STEPWATCH_H_ */
