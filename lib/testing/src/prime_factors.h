#pragma once

#include <cstdint>
#include <vector>

namespace shardwise::testing {

inline std::vector<std::int64_t> list_prime_factors(std::int64_t number) {
  std::vector<std::int64_t> primes;
  for (std::int64_t prime = 2; number > 1; prime = prime > number / prime ? number : prime + 1) {
    for (; number % prime == 0; number /= prime) {
      primes.push_back(prime);
    }
  }
  return primes;
}

}  // namespace shardwise::testing
