#pragma once

#include "import/importer.h"

/// Reads Chrome traces: those of the profilers under dialects/, and the timelines of `export`.
///
/// A trace can be far larger than memory, and real ones are often damaged. So it is streamed
/// through a buffer of about 128 KiB (trace_stream.h). The fast path does not look for the ends of
/// events. It guesses one from the last `},{` and gives all before it to simdjson, which proves the
/// guess by parsing. Numbers stay text until they are made integers, and never pass through a
/// double.
///
/// When a batch fails, it is halved until the damage stands alone. Then a scalar scanner finds the
/// next event, and escaping.h tries to make JSON of the text between. Every value is walked, not
/// skipped, so that a stray quote cannot swallow later events unnoticed. The result never depends
/// on where the buffer ends, and a property test holds it to that.
namespace stepwatch::trace_json {

const Importer& importer();

}  // namespace stepwatch::trace_json
