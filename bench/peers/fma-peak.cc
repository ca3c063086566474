// Prints the float32 GFLOP/s of nothing but multiply-adds on registers, over THREADS threads: fma-peak THREADS.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#if defined(__AVX512F__)
constexpr int LANES = 16, CHAINS = 24;
#elif defined(__AVX__)
constexpr int LANES = 8, CHAINS = 12;
#else
constexpr int LANES = 4, CHAINS = 24;
#endif
using Vector = float __attribute__((vector_size(4 * LANES)));
constexpr long STEPS = 10'000'000;
volatile float opaque = 0.5f;

void multiplyAndAdd() {
  const Vector factor = Vector{} + opaque;
  Vector chains[CHAINS];
  for (auto& chain : chains) chain = Vector{} + opaque;
  for (long step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
    for (auto& chain : chains) chain = chain * factor + factor;
  }
  Vector sum{};
  for (auto& chain : chains) sum += chain;
  for (int lane = 0; lane < LANES; lane++) opaque = sum[lane] / (2 * CHAINS);
}

int main(int, char** arguments) {
  const int count = std::atoi(arguments[1]);
  double best = 0;
  for (int attempt = 0; attempt < 10; attempt++) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> threads;
    for (int i = 0; i < count; i++) threads.emplace_back(multiplyAndAdd);
    for (auto& thread : threads) thread.join();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2e-9 * count * STEPS * CHAINS * LANES / elapsed.count());
  }
  std::printf("%f\n", best);
}
