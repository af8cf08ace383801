#pragma once

#include <memory>

#include <shardwise/op-attrs/attrs.h>
#include <shardwise/op-attrs/describing.h>

namespace shardwise {

/// An operator of your own. `Attrs` is any comparable value with a member
/// `Status describe(InputShapes, Signature&) const`. It may also have
/// `Attrs get_local_operator(InputShapes whole, TaskPieces const&) const`, and a `std::hash`.
class CustomOperator {
 public:
  template <std::equality_comparable Attrs>
  CustomOperator(Label const& name, Attrs attrs)
      : name_(name), rule_(std::make_shared<Model<Attrs> const>(std::move(attrs))) {}

  /// The attributes, if they are of this type.
  template <typename Attrs>
  Attrs const* get_if() const {
    auto const* const model = dynamic_cast<Model<Attrs> const*>(rule_.get());
    return model != nullptr ? &model->attrs : nullptr;
  }

  std::size_t hash() const { return hash_value(name_, rule_->hash()); }

  friend bool operator==(CustomOperator const& a, CustomOperator const& b) {
    return a.name_ == b.name_ && a.rule_->equals(b);
  }

  /// By name; operators of one name are equal or unordered.
  friend std::partial_ordering operator<=>(CustomOperator const& a, CustomOperator const& b) {
    return a.name_ != b.name_ || a == b ? a.name_ <=> b.name_ : std::partial_ordering::unordered;
  }

  friend Label get_type_name(CustomOperator const& op) { return op.name_; }

  friend Status describe(CustomOperator const& op, InputShapes inputs, Signature& signature) {
    SHARDWISE_TRY(op.rule_->describe(inputs, signature));
    return validate(signature);
  }

  friend CustomOperator get_local_operator(CustomOperator const& op, InputShapes whole,
                                           TaskPieces const& task) {
    return op.rule_->localize(op, whole, task);
  }

 private:
  struct Rule {
    virtual ~Rule() = default;
    virtual Status describe(InputShapes inputs, Signature& signature) const = 0;
    virtual CustomOperator localize(CustomOperator const& self, InputShapes whole,
                                    TaskPieces const& task) const = 0;
    virtual bool equals(CustomOperator const& other) const = 0;
    virtual std::size_t hash() const = 0;
  };

  template <typename Attrs>
  struct Model final : Rule {
    explicit Model(Attrs given) : attrs(std::move(given)) {}

    Status describe(InputShapes inputs, Signature& signature) const override {
      return attrs.describe(inputs, signature);
    }

    CustomOperator localize(CustomOperator const& self, InputShapes whole,
                            TaskPieces const& task) const override {
      if constexpr (requires { attrs.get_local_operator(whole, task); }) {
        return {self.name_, attrs.get_local_operator(whole, task)};
      } else {
        return self;
      }
    }

    bool equals(CustomOperator const& other) const override {
      Attrs const* const others = other.get_if<Attrs>();
      return others != nullptr && attrs == *others;
    }

    std::size_t hash() const override {
      if constexpr (requires { std::hash<Attrs>{}(attrs); }) {
        return std::hash<Attrs>{}(attrs);
      } else {
        return 0;
      }
    }

    Attrs attrs;
  };

  Label name_;
  std::shared_ptr<Rule const> rule_;
};

}  // namespace shardwise

template <>
struct std::hash<shardwise::CustomOperator> {
  std::size_t operator()(shardwise::CustomOperator const& op) const { return op.hash(); }
};
