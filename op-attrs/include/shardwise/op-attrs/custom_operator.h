#pragma once

#include <memory>
#include <mutex>
#include <typeindex>

#include <shardwise/op-attrs/attrs.h>
#include <shardwise/op-attrs/describing.h>

namespace shardwise {

namespace detail {

template <typename Attrs>
std::optional<std::int64_t> find_seed(Attrs const& attrs) {
  if constexpr (requires { static_cast<std::int64_t>(attrs.seed); }) {
    return static_cast<std::int64_t>(attrs.seed);
  } else {
    return std::nullopt;
  }
}

/// A custom operator's attributes, with their type erased.
class CustomAttrs {
 public:
  virtual ~CustomAttrs() = default;

  virtual std::type_index type() const = 0;
  virtual Status describe(InputShapes inputs, Signature& signature) const = 0;
  virtual std::shared_ptr<CustomAttrs const> copy() const = 0;
  /// Null if a task runs these same attributes.
  virtual std::shared_ptr<CustomAttrs const> localize(InputShapes whole, TaskPieces const& task) const = 0;
  virtual std::optional<std::int64_t> seed() const = 0;
  /// Null if they have no `seed`.
  virtual std::shared_ptr<CustomAttrs const> reseed(std::int64_t seed) const = 0;
  virtual std::size_t hash() const = 0;
  /// `(out_channels=6)`, or `()` for attributes that do not list their fields.
  virtual std::string print() const = 0;

  // These take attributes of the same type.
  virtual bool equals(CustomAttrs const& other) const = 0;
  virtual std::weak_ordering compare(CustomAttrs const& other) const = 0;

 protected:
  /// Orders values that have only `==`: equal ones share a number for as long as any of them lives.
  std::uint64_t get_serial_number() const;

 private:
  struct Serial;

  mutable std::once_flag is_numbered_;
  mutable std::shared_ptr<Serial const> serial_;
};

template <typename Attrs>
struct CustomAttrsOf final : CustomAttrs {
  static constexpr bool LOCALIZES = requires(Attrs const& attrs, InputShapes whole, TaskPieces const& task) {
    attrs.get_local_operator(whole, task);
  };

  explicit CustomAttrsOf(Attrs given) : attrs(std::move(given)) {}

  static std::shared_ptr<CustomAttrs const> share(Attrs given) {
    return std::make_shared<CustomAttrsOf const>(std::move(given));
  }

  std::type_index type() const override { return typeid(Attrs); }

  Status describe(InputShapes inputs, Signature& signature) const override {
    SHARDWISE_TRY(attrs.describe(inputs, signature));
    for (int factor = 0; LOCALIZES && !signature.localizes_blocks && factor < signature.factors.size();
         ++factor) {
      signature.unbroken.insert(factor);
    }
    return {};
  }

  std::shared_ptr<CustomAttrs const> copy() const override { return share(attrs); }

  std::shared_ptr<CustomAttrs const> localize(InputShapes whole, TaskPieces const& task) const override {
    if constexpr (LOCALIZES) {
      return share(attrs.get_local_operator(whole, task));
    } else {
      return nullptr;
    }
  }

  std::optional<std::int64_t> seed() const override { return find_seed(attrs); }

  std::shared_ptr<CustomAttrs const> reseed(std::int64_t seed) const override {
    if constexpr (requires(Attrs changed) { changed.seed = seed; }) {
      Attrs changed = attrs;
      changed.seed = seed;
      return share(std::move(changed));
    } else {
      return nullptr;
    }
  }

  std::size_t hash() const override {
    if constexpr (requires { std::hash<Attrs>{}(attrs); }) {
      return std::hash<Attrs>{}(attrs);
    } else {
      return 0;
    }
  }

  std::string print() const override {
    if constexpr (Record<Attrs>) {
      return '(' + print_fields(attrs) + ')';
    } else {
      return "()";
    }
  }

  bool equals(CustomAttrs const& other) const override {
    return attrs == static_cast<CustomAttrsOf const&>(other).attrs;
  }

  std::weak_ordering compare(CustomAttrs const& other) const override {
    auto const& others = static_cast<CustomAttrsOf const&>(other);
    if constexpr (std::three_way_comparable<Attrs, std::weak_ordering>) {
      return attrs <=> others.attrs;
    } else {
      return get_serial_number() <=> others.get_serial_number();
    }
  }

  Attrs attrs;
};

}  // namespace detail

/// An operator of your own. `Attrs` is any value with `==` and a member
/// `Status describe(InputShapes, Signature&) const`. It may also have
/// `Attrs get_local_operator(InputShapes whole, TaskPieces const&) const`, `fields()`, `<=>` and a
/// `std::hash`.
class CustomOperator {
 public:
  template <std::equality_comparable Attrs>
  CustomOperator(Label const& name, Attrs attrs)
      : name_(name), attrs_(detail::CustomAttrsOf<Attrs>::share(std::move(attrs))) {}

  /// The attributes, if they are of this type.
  template <typename Attrs>
  Attrs const* get_if() const {
    auto const* const held = dynamic_cast<detail::CustomAttrsOf<Attrs> const*>(attrs_.get());
    return held != nullptr ? &held->attrs : nullptr;
  }

  std::type_index attrs_type() const { return attrs_->type(); }
  std::optional<std::int64_t> seed() const { return attrs_->seed(); }
  std::size_t hash() const { return hash_value(name_, attrs_->hash()); }

  bool operator==(CustomOperator const& other) const;
  /// Operators that differ are always ordered. Without a total `<=>` on their attributes, the order is that
  /// in which they were first compared.
  std::weak_ordering operator<=>(CustomOperator const& other) const;

  friend Label get_type_name(CustomOperator const& op) { return op.name_; }
  friend std::string to_string(CustomOperator const& op);
  friend Status describe(CustomOperator const& op, InputShapes inputs, Signature& signature);
  friend CustomOperator get_local_operator(CustomOperator const& op, InputShapes whole,
                                           TaskPieces const& task);
  friend CustomOperator with_seed(CustomOperator const& op, std::int64_t seed);

 private:
  CustomOperator with(std::shared_ptr<detail::CustomAttrs const> changed) const;

  Label name_;
  std::shared_ptr<detail::CustomAttrs const> attrs_;
};

template <>
inline constexpr bool IS_PRINTABLE<CustomOperator> = true;

}  // namespace shardwise

template <>
struct std::hash<shardwise::CustomOperator> {
  std::size_t operator()(shardwise::CustomOperator const& op) const { return op.hash(); }
};
