#include <shardwise/op-attrs/custom_operator.h>

namespace shardwise {

struct detail::CustomAttrs::Serial {
  std::uint64_t number;
  std::shared_ptr<CustomAttrs const> sample;
};

std::uint64_t detail::CustomAttrs::get_serial_number() const {
  std::call_once(is_numbered_, [&] {
    static std::mutex mutex;
    static std::vector<std::weak_ptr<Serial const>> living;
    static std::uint64_t issued = 0;
    std::scoped_lock const lock{mutex};
    std::erase_if(living, [](std::weak_ptr<Serial const> const& serial) { return serial.expired(); });
    for (std::weak_ptr<Serial const> const& known : living) {
      std::shared_ptr<Serial const> const serial = known.lock();
      if (serial && serial->sample->type() == type() && equals(*serial->sample)) {
        serial_ = serial;
        return;
      }
    }
    serial_ = std::make_shared<Serial const>(Serial{++issued, copy()});
    living.emplace_back(serial_);
  });
  return serial_->number;
}

bool CustomOperator::operator==(CustomOperator const& other) const {
  return name_ == other.name_ && attrs_type() == other.attrs_type() && attrs_->equals(*other.attrs_);
}

std::weak_ordering CustomOperator::operator<=>(CustomOperator const& other) const {
  if (name_ != other.name_) {
    return name_ <=> other.name_;
  }
  return attrs_type() != other.attrs_type() ? attrs_type() <=> other.attrs_type()
                                            : attrs_->compare(*other.attrs_);
}

CustomOperator CustomOperator::with(std::shared_ptr<detail::CustomAttrs const> changed) const {
  CustomOperator result = *this;
  if (changed) {
    result.attrs_ = std::move(changed);
  }
  return result;
}

std::string to_string(CustomOperator const& op) {
  return to_string(op.name_) + op.attrs_->print();
}

Status describe(CustomOperator const& op, InputShapes inputs, Signature& signature) {
  SHARDWISE_TRY(op.attrs_->describe(inputs, signature));
  return validate(signature);
}

CustomOperator get_local_operator(CustomOperator const& op, InputShapes whole, TaskPieces const& task) {
  return op.with(op.attrs_->localize(whole, task));
}

CustomOperator with_seed(CustomOperator const& op, std::int64_t seed) {
  return op.with(op.attrs_->reseed(seed));
}

}  // namespace shardwise
