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

/* Starting and stopping. Under `stepwatch run`, a program needs neither. */

typedef struct stepwatch_options {
  /* sizeof(stepwatch_options), by which later versions can add members. */
  size_t size;
  /* Negative to take it from the launcher's variables. */
  int64_t rank;
  /* The most bytes on disk, kept by dropping the oldest data. 0 for 1 GiB. */
  uint64_t max_size;
  /* Lists of domain names that end in a null pointer, or null. If both are given, include wins. */
  const char* const* domain_include;
  const char* const* domain_exclude;
} stepwatch_options;

#define STEPWATCH_OPTIONS_INIT {sizeof(stepwatch_options), -1, 0, NULL, NULL}

/* Records into a new file in `folder`, which is created. `options` may be null. Returns 0; or
 * EALREADY if the process records already, and then only the rank is taken; or, after a warning
 * on standard error, another errno value. */
STEPWATCH_API int stepwatch_start(const char* folder,
                                  const stepwatch_options* options) STEPWATCH_NOEXCEPT;
STEPWATCH_API void stepwatch_stop(void) STEPWATCH_NOEXCEPT;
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

/* The general forms. A name is `length` bytes, and `stream` may be null. */

STEPWATCH_API void stepwatch_mark_in(stepwatch_domain domain, const char* name, size_t length,
                                     const stepwatch_stream* stream) STEPWATCH_NOEXCEPT;
STEPWATCH_API int stepwatch_range_push_in(stepwatch_domain domain, const char* name, size_t length,
                                          const stepwatch_stream* stream) STEPWATCH_NOEXCEPT;
STEPWATCH_API int stepwatch_range_pop_in(stepwatch_domain domain) STEPWATCH_NOEXCEPT;
STEPWATCH_API uint64_t stepwatch_range_start_in(stepwatch_domain domain, const char* name,
                                                size_t length,
                                                const stepwatch_stream* stream) STEPWATCH_NOEXCEPT;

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

/* The rest makes a mark or a range one load and a branch in the caller while there is nothing to
 * do, and has the compiler measure literal names. Define STEPWATCH_NO_INLINE to do without. */

extern STEPWATCH_EXPORT unsigned stepwatch_active;

static inline int stepwatch_is_active(void) STEPWATCH_NOEXCEPT {
  return __atomic_load_n(&stepwatch_active, __ATOMIC_RELAXED) != 0 ? 1 : 0;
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
