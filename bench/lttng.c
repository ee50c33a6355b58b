/* Times a begin and an end through LTTng-UST, as a peer of the recorder. */

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include <stdio.h>
#include <time.h>

#include "lttng_events.h"

int main(void) {
  const int pairs = 2000000;
  if (!lttng_ust_tracepoint_enabled(bench, begin)) return 1;
  struct timespec start;
  struct timespec end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int i = 0; i < pairs; ++i) {
    lttng_ust_tracepoint(bench, begin, "attention");
    lttng_ust_tracepoint(bench, end);
  }
  clock_gettime(CLOCK_MONOTONIC, &end);
  const long nanoseconds = (end.tv_sec - start.tv_sec) * 1000000000L + end.tv_nsec - start.tv_nsec;
  printf("%.2f\n", (double)nanoseconds / pairs);
  return 0;
}
