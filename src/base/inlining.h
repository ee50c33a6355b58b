#pragma once

/// For the parts of a decoder, which loses its unused work only once it is one piece with its
/// caller. A build that does not optimise would only grow.
#ifdef __OPTIMIZE__
#define STEPWATCH_INLINE __attribute__((always_inline))
#else
#define STEPWATCH_INLINE
#endif
