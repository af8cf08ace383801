#pragma once

#include <algorithm>
#include <compare>
#include <initializer_list>
#include <new>
#include <type_traits>

#include <shardwise/op-attrs/printing.h>

namespace shardwise {

namespace detail {

/// Copying a struct whole stalls the processor if its members were only just written, so the types that
/// queries build offer `copy_members`.
template <typename T>
[[gnu::always_inline]] constexpr decltype(auto) copy_fresh(T const& value) {
  if constexpr (requires { value.copy_members(); }) {
    return value.copy_members();
  } else {
    return (value);
  }
}

}  // namespace detail

/// A vector that never allocates. Past its capacity it drops elements and `overflowed()` turns true,
/// which every query reports as `too_large`.
template <typename T, int Capacity>
class InlineVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  // Not defaulted: value-initialisation would then clear the unused storage on every query.
  InlineVector() noexcept {}

  InlineVector(std::initializer_list<T> items) noexcept : InlineVector(items.begin(), items.end()) {}

  template <typename Iterator>
  requires(!std::is_arithmetic_v<Iterator>) InlineVector(Iterator first, Iterator last)
  noexcept {
    for (; first != last; ++first) {
      push_back(*first);
    }
  }

  static InlineVector filled(int count, T const& value) noexcept {
    InlineVector result;
    result.assign(count, value);
    return result;
  }

  void assign(int count, T const& value) noexcept {
    size_ = std::clamp(count, 0, Capacity);
    overflowed_ = count > Capacity;
    for (int i = 0; i < size_; ++i) {
      new (&items_[i]) T{value};
    }
  }

  /// Builds the element in place. When full, it replaces the last one.
  template <typename... Args>
  T& emplace_back(Args const&... args) noexcept {
    int index = size_;
    if (__builtin_expect_with_probability(index == Capacity, false, 1.0)) {
      overflowed_ = true;
      index = Capacity - 1;
    }
    // The size is stored last: an element may hold an int, so the compiler would otherwise read it again.
    T& item = *new (&items_[index]) T{detail::copy_fresh(args)...};
    size_ = index + 1;
    return item;
  }

  void push_back(T const& item) noexcept { emplace_back(item); }

  [[gnu::always_inline]] InlineVector& append(std::initializer_list<T> items) noexcept {
    return append(items.begin(), static_cast<int>(items.size()));
  }
  InlineVector& append(InlineVector const& items) noexcept {
    overflowed_ = overflowed_ || items.overflowed_;
    return append(items.begin(), items.size());
  }

  /// Sets the size, within the capacity, for a caller that then writes every new element.
  void resize_for_overwrite(int size) noexcept { size_ = size; }
  void pop_back() noexcept { --size_; }

  int size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  bool overflowed() const noexcept { return overflowed_; }

  T* data() noexcept { return items_; }
  T const* data() const noexcept { return items_; }
  T* begin() noexcept { return items_; }
  T const* begin() const noexcept { return items_; }
  T* end() noexcept { return items_ + size_; }
  T const* end() const noexcept { return items_ + size_; }
  T& operator[](int index) noexcept { return items_[index]; }
  T const& operator[](int index) const noexcept { return items_[index]; }
  T& back() noexcept { return items_[size_ - 1]; }
  T const& back() const noexcept { return items_[size_ - 1]; }

  /// `function` of each element. An overflow carries over.
  template <typename Function>
  auto map(Function const& function) const {
    InlineVector<std::invoke_result_t<Function, T const&>, Capacity> result;
    for (T const& item : *this) {
      result.push_back(function(item));
    }
    result.overflowed_ = overflowed_;
    return result;
  }

  bool contains(T const& item) const noexcept { return std::find(begin(), end(), item) != end(); }

  friend bool operator==(InlineVector const& a, InlineVector const& b) noexcept {
    return a.overflowed_ == b.overflowed_ && std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

  auto operator<=>(InlineVector const& other) const noexcept requires std::three_way_comparable<T> {
    auto const order = std::lexicographical_compare_three_way(begin(), end(), other.begin(), other.end());
    return std::is_neq(order) ? order : overflowed_ <=> other.overflowed_;
  }

 private:
  template <typename, int>
  friend class InlineVector;

  [[gnu::always_inline]] InlineVector& append(T const* items, int count) noexcept {
    int const first = size_;
    if (__builtin_expect_with_probability(count > Capacity - first, false, 1.0)) {
      overflowed_ = true;
      return *this;
    }
    for (int i = 0; i < count; ++i) {
      new (&items_[first + i]) T{detail::copy_fresh(items[i])};
    }
    size_ = first + count;
    return *this;
  }

  int size_ = 0;
  bool overflowed_ = false;
  union {
    T items_[Capacity];
  };
};

template <typename T, int Capacity>
inline constexpr bool IS_PRINTABLE<InlineVector<T, Capacity>> = true;

template <typename T, int Capacity>
std::string to_string(InlineVector<T, Capacity> const& list) {
  return detail::print_list(list);
}

}  // namespace shardwise

template <typename T, int Capacity>
struct std::hash<shardwise::InlineVector<T, Capacity>> : shardwise::ValueHash {};
