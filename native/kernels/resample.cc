// Playing rows of audio faster or slower.
#include <vector>

#include "vector.h"

namespace hubert {

void resample(Rows rows, const float* x, const double* speeds, const float* filter, long phases, long samples,
              float* out) {
  std::vector<float> byPhase(4 * phases);
  for (long i = 0; i < 4 * phases; i++) byPhase[i] = filter[i % 4 * phases + i / 4];
  const int shift = __builtin_ctzl(phases);
  inParallel(rows.count, [&](long row) {
    const double step = speeds[row] * phases;
    const float* const source = x + row * rows.width;
    for (long i = 0; i < samples; i++) {
      const long position = i * step, whole = std::clamp(position >> shift, 0L, rows.width - 4);
      const __m128 terms = _mm_loadu_ps(source + whole) * _mm_loadu_ps(&byPhase[4 * (position & (phases - 1))]);
      const __m128 pairs = terms + _mm_movehl_ps(terms, terms);
      out[row * samples + i] = pairs[0] + pairs[1];
    }
  });
}

}  // namespace hubert
