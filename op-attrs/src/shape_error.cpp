#include <shardwise/op-attrs/shape_error.h>

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include <shardwise/op-attrs/data_type.h>

namespace shardwise {
namespace {

struct Sentence {
  Problem problem;
  std::string_view name;
  /// `{a}` to `{g}` are the values; `{place}` is the operand and its dimension.
  std::string_view format;
};

using enum Problem;

constexpr Sentence SENTENCES[] = {
    {ATTRIBUTE_TOO_SMALL, "attribute_too_small", "{subject} is {a}{axis}, but must be at least {b}."},
    {ATTRIBUTE_TOO_BIG, "attribute_too_big", "{subject} is {a}{axis}, but must be at most {b}."},
    {ATTRIBUTE_NOT_A_MULTIPLE, "attribute_not_a_multiple",
     "{subject} is {a}, but must be a multiple of {b}."},
    {ATTRIBUTE_NOT_APPLICABLE, "attribute_not_applicable",
     "{subject} has no meaning with the other attributes. Leave it out."},
    {ATTRIBUTE_NOT_A_NUMBER, "attribute_not_a_number", "{subject} is not a number that {type_a} can hold."},
    {ATTRIBUTE_NOT_FINITE, "attribute_not_finite", "{subject} must be finite."},
    {ATTRIBUTE_NOT_POSITIVE, "attribute_not_positive", "{subject} must be finite and above 0."},
    {ATTRIBUTE_NOT_A_SHARE, "attribute_not_a_share", "{subject} must be from 0 to 1."},
    {UNUSABLE_LINK, "unusable_link",
     "the link of mesh axis {a} needs a rate of at least 1 byte a second, and a finite latency of 0 or "
     "more."},
    {ATTRIBUTE_UNKNOWN, "attribute_unknown", "{subject} is {a}, which names nothing."},
    {DIM_REPEATED, "dim_repeated", "{subject} names dimension {a} twice."},
    {CLIP_REVERSED, "clip_reversed", "a clip's low bound must not exceed its high bound."},
    {RATE_OUT_OF_RANGE, "rate_out_of_range", "{subject} must be at least 0 and below 1."},
    {NOT_A_WIDENING, "not_a_widening", "output_dtype {type_b} does not widen the input's {type_a}."},
    {NO_EQUIVALENT_POOL, "no_equivalent_pool",
     "no ordinary pool has the windows of an adaptive pool from {subject} {a} to {b}.\n"
     "Use an adaptive pool, or choose an output size that divides the input's."},
    {MALFORMED_SIGNATURE, "malformed_signature", "the signature is inconsistent at {place}: {subject}."},
    {NO_EVALUATION, "no_evaluation",
     "the library cannot evaluate the custom operator {subject}. Pass an evaluator."},

    {MALFORMED_EQUATION, "malformed_equation", "the equation has {subject} at column {a}."},
    {PART_DOES_NOT_FIT, "part_does_not_fit",
     "{subject} does not fit the sizes of the inputs and the output."},

    {INPUT_COUNT, "input_count",
     "it takes {b} input{plural_b}{without_weights}{without_buffers}, but got {a}."},
    {WRONG_RANK, "wrong_rank", "{place} has rank {a}, but needs rank {b}{for_subject}."},
    {RANK_TOO_LOW, "rank_too_low", "{place} has rank {a}, but needs rank {b} or more."},
    {WRONG_SIZE, "wrong_size", "{place} has size {a}, but must have size {b}."},
    {SIZE_TOO_SMALL, "size_too_small", "{place} has size {a}, but must have at least {b}{for_subject}."},
    {SIZE_NOT_A_MULTIPLE, "size_not_a_multiple",
     "{place} has size {a}, which is not a multiple of {b}{for_subject}."},
    {WRONG_TYPE, "wrong_type", "{place} is {type_a}, but must be {type_b}."},
    {UNSUITABLE_TYPE, "unsuitable_type", "{place} is {type_a}, but must be of {subject}."},
    {DEGREE_NOT_POSITIVE, "degree_not_positive", "{place} has {subject} degree {a}, but degrees start at 1."},
    {NO_SUCH_DIM, "no_such_dim", "{subject} names dimension {a}, but {place} has rank {b}."},
    {NO_WINDOW_FITS, "no_window_fits",
     "no window fits in {subject} {a} ({b} with its padding): a window spans {c}."},
    {EMPTY_RESULT, "empty_result", "nothing would be left of {place}, which has size {a}."},
    {ELEMENT_COUNT, "element_count", "{place} has {a} elements, but the new dimensions hold {b}."},
    {VALUES_DO_NOT_FIT, "values_do_not_fit", "the values given do not have the inputs' shapes."},
    {NO_SUCH_INDEX, "no_such_index", "there is no {subject} {a}: it has {b}, counted from 0."},
    {MALFORMED_CUT, "malformed_cut", "the cut of {place} is inconsistent in {subject}."},

    {EMPTY_WINDOW, "empty_window",
     "on {subject} {a} with padding [{b}, {c}], a window that spans {d} reads no input element.\n"
     "Use less padding or less dilation."},

    {OVER_LIMIT, "over_limit", "{subject} is past the limit of {a}."},
    {COUNT_OVERFLOWS, "count_overflows", "the number of {subject} of {place} does not fit in 63 bits."},

    {EMPTY_SHARD, "empty_shard",
     "{place} has size {a}, so the last of {b} pieces would be empty: cuts fall every {step}.\n"
     "{allow}use the nearest smaller degree that leaves none empty, {filled}."},
    {EMPTY_INNER_SHARD, "empty_inner_shard",
     "{place} has size {a}, so one of the {b} pieces of its cut would be empty.\n{allow}use fewer pieces."},
    {ONE_WINDOW, "one_window",
     "the only window along {sized} spans its {b} pieces.\n{allow}shard {alternative} instead."},
    {PIECE_HAS_NO_TAP, "piece_has_no_tap",
     "the only window along {sized} may read nothing of one of its {b} pieces.\n{allow}use fewer pieces."},

    {NEEDS_HALO, "needs_halo",
     "{sized} in {b} pieces needs a halo: output piece {c} reads {elements} [{d}, {e}) but holds "
     "[{f}, {g}).\nAsk for a halo plan, or shard {alternative} instead."},

    {PARTIAL_INPUT, "partial_input",
     "{place} is {a} partial sums, but the operator is not linear in it{because}.\nReduce it first."},
    {PARTIAL_OUTPUT, "partial_output",
     "splitting {place} would leave {a} partial sums, which cannot pass {subject}.\n"
     "Keep it whole, or apply that step after a reduction."},
    {PARTIAL_BOOLEANS, "partial_booleans", "{place} is bool, which cannot be {a} partial sums."},
    {TOO_MANY_TERMS, "too_many_terms",
     "{place} has sum degree {a}, but the other inputs give the result sum degree {b}.\nReduce it, or make "
     "the inputs that it is combined with partial too."},
    {ADDEND_NOT_PARTIAL, "addend_not_partial",
     "{place} is part of a result of {b} partial sums, but has sum degree {a}.\nGive it sum degree {b}, so "
     "that it counts once: a copy becomes partial at no cost."},

    {NEEDED_WHOLE, "needed_whole",
     "{place} is in {a} pieces, but the operator needs it whole.\n{allow}combine it first, or shard another "
     "dimension."},
    {CUTS_INSIDE_GROUP, "cuts_inside_group",
     "{place} has size {a} in {c} groups, and {b} pieces would cut inside a group.\n"
     "Choose a degree that divides {c}."},
    {CUTS_DO_NOT_LINE_UP, "cuts_do_not_line_up",
     "the pieces of {place} are not pieces of the output: the cuts do not line up.\n"
     "Combine it first, or shard an outer dimension by a divisor of its size in both shapes."},
    {PIECE_READS_NOTHING, "piece_reads_nothing",
     "with {sized} in {b} pieces, output piece {c} reads only padding.\nUse fewer pieces."},
    {NESTED_CUTS_DIFFER, "nested_cuts_differ",
     "{place} has size {a}; cutting it once for each mesh axis gives other pieces than cutting it "
     "into {b}.\n"
     "Put fewer mesh axes on it."},
    {OUT_OF_MESH_ORDER, "out_of_mesh_order",
     "in {place}, a mesh axis overtakes another, but DTensor cuts in the mesh's order, and no "
     "split_factor is known to give these pieces.\nReshard it first."},
    {COMMUNICATES, "communicates",
     "a parallel operator moves data between devices, so it has no {subject}.\nUse a reshard plan "
     "instead."},

    {OUTPUT_IN_BLOCKS, "output_in_blocks",
     "{place} would be cut in blocks.\n{allow}combine the input first."},
    {NEEDED_UNBROKEN, "needed_unbroken",
     "{place} is cut in blocks, but the operator needs each piece to be one range.\nCut it without blocks."},
    {PARTS_DO_NOT_LINE_UP, "parts_do_not_line_up",
     "the {b} pieces of {place} do not each hold one slice of every part.\n"
     "Cut the parts without blocks, and their concatenation in a block for each, as in 3*8/2 or 16+4+4/2."},

    {SHARD_DEGREES_DIFFER, "shard_degrees_differ",
     "{place} has degree {a}, but in an earlier input it has degree {b}.\nGive both the same degree."},
    {PIECE_COUNTS_DIFFER, "piece_counts_differ",
     "{place} has {a} pieces, but the first input has {b}; each task holds one piece of every input.\n"
     "Replicate the one with fewer."},
    {TOO_FEW_COPIES, "too_few_copies",
     "the inputs' splits make {b} combinations, which {a} tasks cannot cover evenly.\n"
     "Each input needs a copy for every split that it does not share."},
    {DEGREE_NOT_A_MULTIPLE, "degree_not_a_multiple",
     "{place} has {subject} degree {a}, which is not a multiple of {b}."},
    {MESH_AXES_DISAGREE, "mesh_axes_disagree",
     "the inputs' degrees are valid, but no assignment of the mesh's axes gives these "
     "placements.\nEach mesh axis must split the same thing in every operand, at the same cuts."},
    {CUTS_DIFFER, "cuts_differ",
     "{place} is in {a} pieces like another input, but is cut at other places.\nGive both the same cut."},
    {SHARED_DEGREE_DIFFERS, "shared_degree_differs",
     "{place} has degree {a}, but the input that shares it has degree {c}.\nGive it degree {b}, and copies "
     "for the other tasks."},
    {LAYOUTS_UNRELATED, "layouts_unrelated", "the layouts are of different {subject}."},
    {LAYOUT_AXIS_COUNT, "layout_axis_count", "there are {a} {subject}, but the mesh has {b} axes."},
};

Sentence const* find_sentence(auto const& matches) {
  Sentence const* const found = std::find_if(std::begin(SENTENCES), std::end(SENTENCES), matches);
  return found == std::end(SENTENCES) ? nullptr : found;
}

Sentence const* find_sentence(Problem problem) {
  return find_sentence([&](Sentence const& sentence) { return sentence.problem == problem; });
}

std::string describe_place(ShapeError const& error, bool subject_names_dim) {
  std::string operand{error.operand_name.view()};
  if (error.operand >= 0) {
    operand = operand.empty() ? fmt::format("input {}", error.operand)
                              : fmt::format("{} (input {})", operand, error.operand);
  } else if (operand.empty()) {
    operand = "the shape";
  }
  if (error.dim < 0) {
    return operand;
  }
  // Factors named d0, d1 and so on say no more than the dimension's number.
  bool const is_named = subject_names_dim && error.subject.view().size() > 2;
  return fmt::format("dimension {}{} of {}", error.dim,
                     is_named ? fmt::format(" ({})", error.subject.view()) : "", operand);
}

/// The start of a sentence that goes on with other advice.
std::string offer(Allowances way_out) {
  std::vector<std::string_view> names;
  for (auto const& [is_offered, name] :
       {std::pair{way_out.any_cut, "any cut"}, {way_out.halo, "a halo"}, {way_out.exchange, "an exchange"}}) {
    if (is_offered) {
      names.emplace_back(name);
    }
  }
  return names.empty() ? "" : fmt::format("Allow {}, or ", fmt::join(names, " and "));
}

std::string_view type_name(std::int64_t value) {
  return to_string(static_cast<DataType>(static_cast<std::uint8_t>(value)));
}

/// What stands for `{key}` in the error's sentence.
std::string get_words(ShapeError const& error, Sentence const& sentence, std::string_view key) {
  if (key.size() == 1) {
    return std::to_string(error.values[key[0] - 'a']);
  }
  std::string name{error.subject.view()};
  if (key == "subject") {
    return name;
  }
  if (key == "place") {
    return describe_place(error, sentence.format.find("subject}") == std::string_view::npos);
  }
  if (key == "allow") {
    return offer(error.way_out);
  }
  if (key == "for_subject" || key == "because") {
    return name.empty() ? "" : (key == "because" ? ", because of " : " for ") + name;
  }
  if (key == "axis") {
    return error.operand_name.empty() ? "" : " on " + to_string(error.operand_name);
  }
  auto const [a, b, c, d, e, f, g] = error.values;
  if (key == "type_a" || key == "type_b") {
    return std::string{type_name(key == "type_a" ? a : b)};
  }
  if (key == "step" || key == "filled") {
    std::int64_t const step = a > 0 && b > 0 ? (a - 1) / b + 1 : 1;
    return std::to_string(key == "step" ? step : (a > 0 ? (a - 1) / step + 1 : 1));
  }
  if (key == "plural_b") {
    return b == 1 ? "" : "s";
  }
  if (key == "without_weights") {
    return c == b ? "" : fmt::format(", or {} without its weights", c);
  }
  if (key == "without_buffers") {
    return d > c && d < b ? fmt::format(", or {} without its statistics", d) : "";
  }
  if (key == "elements") {
    return name == "height" ? "rows" : (name == "width" ? "columns" : "elements");
  }
  bool const is_spatial = name == "height" || name == "width" || name == "depth" || name == "length";
  if (key == "sized") {
    return is_spatial ? fmt::format("{} {}", name, a) : fmt::format("dimension {} of size {}", error.dim, a);
  }
  if (key == "alternative") {
    return is_spatial ? "batch or channels" : "another dimension";
  }
  return fmt::format("{{{}}}", key);
}

}  // namespace

std::string ShapeError::message() const {
  Sentence const* const sentence = find_sentence(problem);
  if (sentence == nullptr) {
    return "unknown problem";
  }
  std::string text;
  text.reserve(2 * sentence->format.size());
  if (!op.empty()) {
    text.append(op.view()).append(": ");
  }
  // Only the words that the sentence has are made, which is several times quicker than passing all to fmt.
  std::string_view rest = sentence->format;
  for (std::size_t open = rest.find('{'); open != std::string_view::npos; open = rest.find('{')) {
    std::size_t const close = rest.find('}', open);
    text.append(rest.substr(0, open))
        .append(get_words(*this, *sentence, rest.substr(open + 1, close - open - 1)));
    rest.remove_prefix(close + 1);
  }
  text += rest;
  if (std::size_t const advice = text.find('\n') + 1; advice > 0 && advice < text.size()) {
    text[advice] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[advice])));
  }
  return text;
}

constinit ShapeError const detail::NEW_ERROR{};

tl::unexpected<ShapeError> detail::make_refusal(Place const& place, Problem problem, Label const& subject,
                                                std::initializer_list<std::int64_t> values) {
  ShapeError error = NEW_ERROR;
  refuse_into(error, place, problem, subject);
  std::copy(values.begin(), values.end(), error.values.begin());
  return tl::unexpected{error};
}

std::string to_string(ShapeError const& error) {
  return error.message();
}

std::string_view to_string(Problem problem) {
  Sentence const* const sentence = find_sentence(problem);
  return sentence != nullptr ? sentence->name : "unknown";
}

std::optional<Problem> parse_problem(std::string_view name) {
  Sentence const* const found =
      find_sentence([&](Sentence const& sentence) { return sentence.name == name; });
  return found != nullptr ? std::optional{found->problem} : std::nullopt;
}

}  // namespace shardwise
