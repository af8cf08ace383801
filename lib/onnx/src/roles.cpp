#include <fmt/format.h>

#include <cmath>

#include "pytorch_notes.h"
#include "training.h"

namespace shardwise::onnx_reader {
namespace {

/// Why a tensor does not train. Nothing if it does.
using Obstacle = std::optional<std::string_view>;

constexpr std::string_view RUNNING_STATISTICS = "running statistics";
constexpr std::string_view A_MASK = "a mask";
constexpr std::string_view A_SETTING = "a setting or a single number";
constexpr std::string_view INTEGERS = "integers or flags";

Obstacle judge_statement(StatedKind kind) {
  switch (kind) {
    case StatedKind::BUFFER:
      return "a buffer";
    case StatedKind::CONSTANT:
      return "a constant of the model's code";
    case StatedKind::COMPUTED:
      return "computed by the exporter from no known parameter";
    case StatedKind::COPY:
      return "computed by the exporter from a parameter that is counted";
    case StatedKind::NONE:
    case StatedKind::PARAMETER:
      break;
  }
  return std::nullopt;
}

Obstacle judge_use(Use use) {
  switch (use) {
    case Use::SETTING:
      return A_SETTING;
    case Use::TABLE:
      return "only compared, filled in or made into a table";
    case Use::ROTATION:
      return "a rotary table";
    case Use::QUANTISED:
      return "quantised values or their scales";
    case Use::STATE:
      return "the first state of a recurrence";
    case Use::STATISTIC:
      return RUNNING_STATISTICS;
    case Use::SCORE_BIAS:
    case Use::OPERAND:
    case Use::PARAMETER:
      break;
  }
  return std::nullopt;
}

/// Of its first values. Empty if the file does not hold them.
std::optional<Interval> find_extremes(FileTensor const& tensor) {
  std::vector<double> const values = read_values(tensor, MAX_ONNX_CONSTANT_ELEMENTS);
  auto const [lowest, highest] = std::minmax_element(values.begin(), values.end());
  return values.empty() ? std::nullopt : std::optional{Interval{*lowest, *highest}};
}

/// Neither random nor trained values reach these bounds exactly.
Obstacle judge_values(FileTensor const& tensor, std::optional<Interval> extremes, Use use) {
  // What masks hold in the place of minus infinity, as bf16 rounds it.
  constexpr double HIDDEN = -9984;
  if (!extremes) {
    // A learned bias of attention differs from head to head.
    std::size_t const rank = tensor.dims.size();
    bool const is_one_square = tensor.is_matrix() && tensor.dims[rank - 1] == tensor.dims[rank - 2] &&
                               tensor.count() == std::pow(static_cast<double>(tensor.dims[rank - 1]), 2);
    return use == Use::SCORE_BIAS && is_one_square ? Obstacle{A_MASK} : std::nullopt;
  }
  auto const [lowest, highest] = *extremes;
  if (lowest <= HIDDEN || (tensor.is_matrix() && highest == 0 && lowest < 0)) {
    return A_MASK;
  }
  if (tensor.is_matrix() && highest == 1 && lowest >= -1 && lowest < 1) {
    return "a table of flags or of sines";
  }
  return std::nullopt;
}

/// The names that --frozen and --trainable give, and which of them have matched.
class Patterns {
 public:
  Patterns(std::string_view option, std::vector<std::string> const& patterns)
      : option_(option), patterns_(patterns), has_matched_(patterns.size()) {}

  static constexpr std::size_t EXACT = std::numeric_limits<std::size_t>::max();

  /// How much of one of the names the best pattern spells, from 1 for `*` to `EXACT`. It is 0 if none
  /// matches.
  std::size_t match(std::string const& name, Names const& aliases) {
    std::size_t best = 0;
    for (std::size_t place = 0; place < patterns_.size(); ++place) {
      std::string_view const pattern = patterns_[place];
      bool const is_prefix = pattern.ends_with('*');
      auto const matches = [&](std::string const& text) {
        return is_prefix ? text.starts_with(pattern.substr(0, pattern.size() - 1)) : text == pattern;
      };
      if (matches(name) || std::any_of(aliases.begin(), aliases.end(), matches)) {
        has_matched_[place] = true;
        best = std::max(best, is_prefix ? pattern.size() : EXACT);
      }
    }
    return best;
  }

  void check_all_matched() const {
    for (std::size_t place = 0; place < patterns_.size(); ++place) {
      if (!has_matched_[place]) {
        reject_attribute(fmt::format("{} {} matches no initializer, constant or input of the model", option_,
                                     patterns_[place]));
      }
    }
  }

 private:
  std::string_view option_;
  std::vector<std::string> const& patterns_;
  std::vector<bool> has_matched_;
};

class RoleFinder {
 public:
  RoleFinder(File const& file, OnnxOptions const& options)
      : file_(file),
        uses_(find_uses(file)),
        frozen_("--frozen", options.frozen),
        trainable_("--trainable", options.trainable) {
    is_traced_ =
        file.is_from_pytorch && std::any_of(file.nodes.begin(), file.nodes.end(),
                                            [](FileNode const& node) { return node.name.starts_with('/'); });
    for (FileNode const& node : file.nodes) {
      // PyTorch's default exporter spells out a group norm with ones and zeros of its own.
      for (std::size_t index = 1; node.type == "InstanceNormalization" && index < node.inputs.size();
           ++index) {
        if (file.is_from_pytorch && node.inputs[index].starts_with("val_")) {
          uses_[node.inputs[index]] = Use::SETTING;
        }
      }
    }
  }

  std::map<std::string, Role> find() {
    // Whether a Constant node may hold a weight depends on whether initializers do.
    for (bool const is_in_node : {false, true}) {
      for (auto const& [name, stored] : file_.stored) {
        if (stored.is_in_node == is_in_node) {
          add_stored(name, stored);
        }
      }
    }
    for (FileInput const& input : file_.inputs) {
      add_input(input);
    }
    frozen_.check_all_matched();
    trainable_.check_all_matched();
    if (matched_inputs_ > 0 && matched_inputs_ == file_.inputs.size()) {
      reject_attribute(
          fmt::format("--trainable matches every input, so '{}' would not be data; spell more of the names",
                      file_.inputs[0].name));
    }
    return std::move(roles_);
  }

 private:
  Obstacle judge(std::string const& name, StoredTensor const& stored) {
    FileTensor const& tensor = stored.tensor;
    Use const use = uses_[name];
    if (!tensor.is_float() || tensor.count() < 1) {
      return INTEGERS;
    }
    if (use == Use::SETTING) {
      return A_SETTING;
    }
    // PyTorch writes every parameter as an initializer.
    StatedKind const kind = stored.is_in_node && file_.is_from_pytorch ? StatedKind::CONSTANT : stored.kind;
    if (kind != StatedKind::NONE) {
      return use == Use::STATISTIC && kind == StatedKind::BUFFER ? RUNNING_STATISTICS : judge_statement(kind);
    }
    if (Obstacle const obstacle = judge_use(use)) {
      return obstacle;
    }
    // PyTorch's older exporter stores only a module's own tensors under names like a module's.
    bool const is_of_module = is_traced_ && name.find("::") == std::string::npos &&
                              name.find_first_not_of("0123456789") != std::string::npos;
    // Exporters also write scalars as [1], which is a weight only where a layer takes it.
    if (!is_of_module && (tensor.dims.empty() || (use != Use::PARAMETER && tensor.count() == 1))) {
      return A_SETTING;
    }
    if (Obstacle const obstacle =
            use != Use::PARAMETER ? judge_values(tensor, extremes_.get(tensor), use) : std::nullopt) {
      return obstacle;
    }
    if (stored.is_in_node && has_initializer_weights_ && use != Use::PARAMETER) {
      return "in a Constant node, while the weights are initializers";
    }
    return std::nullopt;
  }

  /// Whether the options say that the tensor trains. The pattern that spells more of a name decides.
  std::optional<bool> ask_options(std::string const& name, StoredTensor const& stored) {
    std::size_t const frozen = frozen_.match(name, stored.aliases);
    std::size_t trainable = trainable_.match(name, stored.aliases);
    bool const can_train = stored.tensor.is_float() && stored.tensor.count() >= 1;
    if (trainable == Patterns::EXACT && !can_train) {
      reject_attribute(fmt::format("--trainable {}: only floating-point values can train", name));
    }
    if (frozen == trainable && frozen > 0) {
      reject_attribute(fmt::format("--frozen and --trainable both name '{}'", name));
    }
    Use const use = uses_[name];
    if (trainable != Patterns::EXACT && (!can_train || use == Use::SETTING || use == Use::STATISTIC ||
                                         (stored.is_in_node && stored.tensor.count() == 1))) {
      trainable = 0;
    }
    return frozen == trainable ? std::nullopt : std::optional{trainable > frozen};
  }

  static Role decide(Obstacle const& obstacle, std::optional<bool> is_asked_to_train) {
    if (is_asked_to_train.value_or(!obstacle)) {
      return {NodeRole::WEIGHT};
    }
    return {NodeRole::FROZEN_WEIGHT, obstacle.value_or("named by --frozen")};
  }

  void add_stored(std::string const& name, StoredTensor const& stored) {
    Obstacle const obstacle = judge(name, stored);
    has_initializer_weights_ = has_initializer_weights_ || (!obstacle && !stored.is_in_node);
    Role role = decide(obstacle, ask_options(name, stored));
    if (role.source != NodeRole::WEIGHT && obstacle && obstacle != RUNNING_STATISTICS &&
        stored.tensor.count() <= MAX_ONNX_CONSTANT_ELEMENTS) {
      bool const is_literal = obstacle == INTEGERS || obstacle == A_SETTING
                                  ? stored.tensor.count() <= MAX_FOLDED_ELEMENTS
                                  : stored.tensor.count() == 1 && stored.kind != StatedKind::BUFFER;
      role = {std::nullopt, is_literal ? "" : role.reason};
    }
    roles_[name] = role;
  }

  void add_input(FileInput const& input) {
    auto const noted = file_.provenance.find(input.name);
    StatedKind const kind =
        noted != file_.provenance.end() ? parse_kind(noted->second.kind) : StatedKind::NONE;
    StoredTensor const stored{input.tensor, false, kind};
    std::optional<bool> const is_asked_to_train = ask_options(input.name, stored);
    // A pattern does not make a weight of the data: not to freeze it, and not where its sizes are open.
    std::size_t const trainable = trainable_.match(input.name, {});
    bool const is_spelled = trainable == Patterns::EXACT || frozen_.match(input.name, {}) == Patterns::EXACT;
    bool const is_matched =
        trainable > 0 && input.tensor.is_float() && input.dim_names == Names(input.dim_names.size());
    bool const is_weight = kind != StatedKind::NONE || is_spelled || is_matched;
    matched_inputs_ += is_matched && !is_spelled && kind == StatedKind::NONE ? 1 : 0;
    Obstacle const obstacle = !input.tensor.is_float()              ? INTEGERS
                              : uses_[input.name] == Use::STATISTIC ? RUNNING_STATISTICS
                              : uses_[input.name] == Use::SETTING   ? A_SETTING
                                                                    : judge_statement(kind);
    roles_[input.name] = is_weight ? decide(obstacle, is_asked_to_train) : Role{NodeRole::INPUT};
  }

  File const& file_;
  std::unordered_map<std::string_view, Use> uses_;
  ValueMemo<std::optional<Interval>> extremes_{find_extremes};
  Patterns frozen_;
  Patterns trainable_;
  std::size_t matched_inputs_ = 0;
  bool is_traced_ = false;
  bool has_initializer_weights_ = false;
  std::map<std::string, Role> roles_;
};

}  // namespace

std::map<std::string, Role> get_roles(File const& file, OnnxOptions const& options) {
  return RoleFinder{file, options}.find();
}

}  // namespace shardwise::onnx_reader
