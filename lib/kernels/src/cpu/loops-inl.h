// The loops that passes.h describes, for any source and sink. Highway includes this once a target.
#if defined(SHARDWISE_KERNELS_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWISE_KERNELS_LOOPS_INL_H
#undef SHARDWISE_KERNELS_LOOPS_INL_H
#else
#define SHARDWISE_KERNELS_LOOPS_INL_H
#endif

#include "cpu/codecs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwise::kernels::HWY_NAMESPACE {

HWY_INLINE double get_scale(double const* scales, int64_t index) {
  return scales == nullptr ? 1 : scales[index];
}

template <typename Lane>
HWY_INLINE Pack<Lane> multiply(Pack<Lane> a, Pack<Lane> b) {
  return {hn::Mul(a.low, b.low), hn::Mul(a.high, b.high)};
}

template <typename Lane>
HWY_INLINE Vector<Lane> load_scales(double const* scales) {
  Full<double> const d;
  if constexpr (std::is_same_v<Lane, double>) {
    return hn::LoadU(d, scales);
  } else {
    Alongside<float, double> const half;
    return hn::Combine(Full<float>{}, hn::DemoteTo(half, hn::LoadU(d, scales + LANES<double>)),
                       hn::DemoteTo(half, hn::LoadU(d, scales)));
  }
}

/// The scales of a pack from `column` on, in a row whose own scale is `scale`.
template <typename Lane>
HWY_INLINE Pack<Lane> get_scales(double scale, double const* column_scales, int64_t column) {
  Pack<Lane> const uniform = broadcast(static_cast<Lane>(scale));
  if (column_scales == nullptr) {
    return uniform;
  }
  double const* const scales = column_scales + column;
  return multiply(uniform, {load_scales<Lane>(scales), load_scales<Lane>(scales + LANES<Lane>)});
}

template <typename Sink, typename Lane>
HWY_INLINE Pack<Lane> apply_scale(Pack<Lane> pack, double scale, double const* column_scales = nullptr,
                                  int64_t column = 0) {
  if constexpr (!Sink::SCALES) {
    return pack;
  } else if constexpr (Sink::DIVIDES) {
    Pack<Lane> const divisors = get_scales<Lane>(scale, column_scales, column);
    return {hn::Div(pack.low, divisors.low), hn::Div(pack.high, divisors.high)};
  } else {
    return multiply(pack, get_scales<Lane>(scale, column_scales, column));
  }
}

/// Combines `value` with the packs from offset `begin` up to `end`, `pitch` apart.
template <typename Source, typename Lane = typename Source::Lane>
HWY_INLINE Pack<Lane> fold(Source const& source, Pack<Lane> value, typename Source::Element const* from,
                           int64_t begin, int64_t end, int64_t pitch) {
  for (int64_t offset = begin; offset < end; offset += pitch) {
    value = combine(value, source.load(from + offset));
  }
  return value;
}

/// Windows that overlap: each is the lines common to all, some lines before those, and some after.
template <typename Source, typename Sink>
HWY_INLINE void reduce_group(LinePass const& pass, Source const& source, Sink const& sink,
                             typename Source::Element const* from, typename Sink::Element* to, int64_t first,
                             double scale) {
  using Lane = typename Source::Lane;
  static_assert(MAX_GROUP == 4);
  int const size = pass.windows[first].group;
  int64_t const pitch = pass.from_pitch;
  int64_t begins[MAX_GROUP];
  int64_t ends[MAX_GROUP];
  double scales[MAX_GROUP];
#pragma GCC unroll 4
  for (int i = 0; i < MAX_GROUP; ++i) {
    int64_t const member = first + std::min(i, size - 1);
    begins[i] = pass.windows[member].lines.first * pitch;
    ends[i] = begins[i] + pass.windows[member].lines.count * pitch;
    scales[i] = scale * get_scale(pass.window_scales, member);
  }
  for (int64_t at = 0; at < pass.width; at += PACK<Lane>) {
    int64_t const left = pass.width - at;
    Pack<Lane> const common = fold(source, identity<Lane>(), from + at, begins[3], ends[0], pitch);
    Pack<Lane> const from_2 = fold(source, common, from + at, begins[2], begins[3], pitch);
    Pack<Lane> const from_1 = fold(source, from_2, from + at, begins[1], begins[2], pitch);
    Pack<Lane> const from_0 = fold(source, from_1, from + at, begins[0], begins[1], pitch);
    sink.store(apply_scale<Sink>(from_0, scales[0]), to + at, left);
    Pack<Lane> after = fold(source, identity<Lane>(), from + at, ends[0], ends[1], pitch);
    sink.store(apply_scale<Sink>(combine(from_1, after), scales[1]), to + pass.to_pitch + at, left);
    if (size > 2) {
      after = fold(source, after, from + at, ends[1], ends[2], pitch);
      sink.store(apply_scale<Sink>(combine(from_2, after), scales[2]), to + 2 * pass.to_pitch + at, left);
    }
    if (size > 3) {
      after = fold(source, after, from + at, ends[2], ends[3], pitch);
      sink.store(apply_scale<Sink>(combine(common, after), scales[3]), to + 3 * pass.to_pitch + at, left);
    }
  }
}

// The loops copy their pass, because the compiler must assume that any vector store changes the original.

template <typename Source, typename Sink>
void reduce_lines(LinePass const& given, Coding const& coding) {
  using Lane = typename Source::Lane;
  LinePass const pass = given;
  Source const source{coding};
  Sink const sink{coding};
  int64_t const pitch = pass.step * pass.from_pitch;
  for (int64_t repeat = 0; repeat < pass.repeats; ++repeat) {
    auto const* const from = static_cast<typename Source::Element const*>(pass.from) + repeat * pass.from_stride;
    double const repeat_scale = pass.scale * get_scale(pass.repeat_scales, repeat);
    for (int64_t index = 0; index < std::ssize(pass.windows); index += pass.windows[index].group) {
      auto* const to = static_cast<typename Sink::Element*>(pass.to) + repeat * pass.to_stride + index * pass.to_pitch;
      if (pass.windows[index].group > 1) {
        reduce_group(pass, source, sink, from, to, index, repeat_scale);
        continue;
      }
      int64_t const begin = pass.windows[index].lines.first * pass.from_pitch;
      int64_t const end = begin + pass.windows[index].lines.count * pitch;
      double const scale = repeat_scale * get_scale(pass.window_scales, index);
      for (int64_t at = 0; at < pass.width; at += PACK<Lane>) {
        Pack<Lane> const value = fold(source, identity<Lane>(), from + at, begin, end, pitch);
        sink.store(apply_scale<Sink>(value, scale), to + at, pass.width - at);
      }
    }
  }
}

template <typename Lane>
HWY_INLINE Pack<Lane> combine_offsets(Lane const* from, std::span<int64_t const> offsets) {
  Pack<Lane> value = Scratch<Lane>{}.load(from + offsets[0]);
  for (int64_t const offset : offsets.subspan(1)) {
    value = combine(value, Scratch<Lane>{}.load(from + offset));
  }
  return value;
}

template <typename Sink>
void reduce_along_rows(RowPass const& given, Coding const& coding) {
  using Lane = typename Sink::Lane;
  RowPass const pass = given;
  Sink const sink{coding};
  Full<Lane> const d;
  for (int64_t row = 0; row < pass.rows; ++row) {
    Lane const* from = static_cast<Lane const*>(pass.from) + row * pass.from_pitch;
    auto* const to = static_cast<typename Sink::Element*>(pass.to) + row * pass.to_pitch;
    double const scale = pass.scale * get_scale(pass.row_scales, row);
    for (int64_t at = 0; at < pass.width; at += PACK<Lane>, from += pass.stride * PACK<Lane>) {
      Pack<Lane> value = combine_offsets(from, pass.offsets);
      if (pass.stride == 2) {
        value.low = hn::ConcatEven(d, value.high, value.low);
        if (at + LANES<Lane> < pass.width) {
          Pack<Lane> const next = combine_offsets(from + PACK<Lane>, pass.offsets);
          value.high = hn::ConcatEven(d, next.high, next.low);
        }
      }
      sink.store(apply_scale<Sink>(value, scale, pass.column_scales, at), to + at, pass.width - at);
    }
  }
}

template <typename D>
HWY_INLINE hn::TFromD<D> combine_lanes(D /*d*/, hn::Vec<D> lanes) {
  if constexpr (hn::MaxLanes(D{}) == 1) {
    return hn::GetLane(lanes);
  } else {
    hn::Half<D> const half;
    return combine_lanes(half, combine_vectors(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes)));
  }
}

template <typename Source>
void reduce_rows(RowPass const& given, Coding const& coding) {
  using Lane = typename Source::Lane;
  RowPass const pass = given;
  Source const source{coding};
  int64_t const whole = (pass.width - 1) / PACK<Lane> * PACK<Lane>;
  for (int64_t row = 0; row < pass.rows; ++row) {
    auto const* const from = static_cast<typename Source::Element const*>(pass.from) + row * pass.from_pitch;
    Pack<Lane> const last = take_first(pass.width - whole, source.load(from + whole), identity<Lane>());
    Pack<Lane> const value = fold(source, last, from, 0, whole, PACK<Lane>);
    static_cast<Lane*>(pass.to)[row] = combine_lanes(Full<Lane>{}, combine_vectors(value.low, value.high));
  }
}

template <typename Source>
void spread_rows(RowPass const& given, Coding const& coding) {
  RowPass const pass = given;
  Source const source{coding};
  for (int64_t row = 0; row < pass.rows; ++row) {
    auto const* const from = static_cast<typename Source::Element const*>(pass.from) + row * pass.from_pitch;
    double* const to = static_cast<double*>(pass.to) + row * pass.to_pitch;
    double const scale = pass.scale * get_scale(pass.row_scales, row);
    for (int64_t at = 0; at < pass.width; at += PACK<double>) {
      Pack<double> const value = multiply(source.load(from + at), get_scales<double>(scale, pass.column_scales, at));
      if (pass.stride == 1) {
        Scratch<double>{}.store(value, to + at, pass.width - at);
        continue;
      }
      double staged[PACK<double>];
      Scratch<double>{}.store(value, staged);
      for (int64_t i = 0; i < std::min(PACK<double>, pass.width - at); ++i) {
        to[(at + i) * pass.stride] = staged[i];
      }
    }
  }
}

template <typename Sink>
void fill_rows(RowPass const& given, Coding const& coding) {
  RowPass const pass = given;
  Sink const sink{coding};
  for (int64_t row = 0; row < pass.rows; ++row) {
    Pack<double> const value = broadcast(static_cast<double const*>(pass.from)[row]);
    auto* const to = static_cast<typename Sink::Element*>(pass.to) + row * pass.to_pitch;
    for (int64_t at = 0; at < pass.width; at += PACK<double>) {
      sink.store(value, to + at, pass.width - at);
    }
  }
}

template <typename Lane>
void clear(void* lanes, int64_t count) {
  for (int64_t at = 0; at < count; at += PACK<Lane>) {
    Scratch<Lane>{}.store(identity<Lane>(), static_cast<Lane*>(lanes) + at);
  }
}

}  // namespace shardwise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
