#include "cpu/passes.h"

// Every target costs compile time, and those beyond AVX2 and AVX-512 would add nothing on x86. Vectors of
// unknown length cannot be members of a struct, so Arm uses NEON. Highway 1.0 lacks some of these names.
#define HWY_DISABLED_TARGETS                                                                             \
  (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1) | HWY_RVV | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/passes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#undef SHARDWISE_HAS_VECTORS
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 || HWY_TARGET == HWY_SSE2 || !HWY_HAVE_FLOAT64
#define SHARDWISE_HAS_VECTORS 0
#else
#define SHARDWISE_HAS_VECTORS 1
#include "cpu/loops-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace shardwise::kernels::HWY_NAMESPACE {

#if SHARDWISE_HAS_VECTORS

template <typename Source>
void set_source(Passes& passes) {
  using Lane = typename Source::Lane;
  passes.lane_bytes = sizeof(Lane);
  passes.pack = PACK<Lane>;
  passes.clear = &clear<Lane>;
  passes.read_lines = &reduce_lines<Source, Scratch<Lane>>;
  passes.reduce_rows = &reduce_rows<Source>;
  passes.combine_lines = &reduce_lines<Scratch<Lane>, Scratch<Lane>>;
  passes.combine_along_rows = &reduce_along_rows<Scratch<Lane>>;
  if constexpr (std::is_same_v<Lane, double>) {
    passes.spread_rows = &spread_rows<Source>;
  }
}

template <typename Sink>
void set_sink(Passes& passes) {
  passes.write_lines = &reduce_lines<Scratch<typename Sink::Lane>, Sink>;
  passes.write_along_rows = &reduce_along_rows<Sink>;
  if constexpr (Sink::SCALES) {
    passes.divides = Sink::DIVIDES;
  }
  if constexpr (std::is_same_v<typename Sink::Lane, double>) {
    passes.fill_rows = &fill_rows<Sink>;
  }
}

template <typename T, typename Lane>
using Terms = InTensor<TermFormat<T, Lane>>;

void set_sum_passes(DataType from, DataType to, Passes& passes) {
  if (is_floating(from)) {
    visit_floating(from, [&]<typename T>(T) { set_source<Terms<T, double>>(passes); });
    visit_floating(to, [&]<typename T>(T) { set_sink<Terms<T, double>>(passes); });
    return;
  }
  if (from == DataType::I8) {
    set_source<Terms<std::int8_t, float>>(passes);
  } else if (from == DataType::U8) {
    set_source<Terms<std::uint8_t, float>>(passes);
  }
  if (to == DataType::I8) {
    set_sink<Terms<std::int8_t, float>>(passes);
  } else if (to == DataType::U8) {
    set_sink<Terms<std::uint8_t, float>>(passes);
  } else if (to == DataType::I32) {
    set_sink<Terms<std::int32_t, float>>(passes);
  }
}

void set_passes(Reduce reduce, DataType from, DataType to, Passes& passes) {
  if (reduce == Reduce::SUM) {
    set_sum_passes(from, to, passes);
  } else if (reduce == Reduce::WINNER) {
    set_sink<Scratch<int64_t>>(passes);
    if (size_of(from) == 2) {
      set_source<RankedSource<std::int16_t>>(passes);
    } else if (size_of(from) == 4) {
      set_source<RankedSource<std::int32_t>>(passes);
    }
  } else if (from == to) {
    visit_type(from, [&]<typename T>(T) {
      using Keys = InTensor<KeyFormat<hwy::SignedFromSize<sizeof(T)>>>;
      set_source<Keys>(passes);
      set_sink<Keys>(passes);
    });
  }
}

#else

void set_passes(Reduce /*reduce*/, DataType /*from*/, DataType /*to*/, Passes& /*passes*/) {}

#endif

}  // namespace shardwise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::kernels {

HWY_EXPORT(set_passes);

std::optional<Passes> find_passes(Reduce reduce, DataType from, DataType to) {
  Passes passes;
  HWY_DYNAMIC_DISPATCH(set_passes)(reduce, from, to, passes);
  return passes.read_lines != nullptr && passes.write_lines != nullptr ? std::optional{passes} : std::nullopt;
}

std::vector<int64_t> get_vector_targets() {
  return hwy::SupportedAndGeneratedTargets();
}

}  // namespace shardwise::kernels
#endif
