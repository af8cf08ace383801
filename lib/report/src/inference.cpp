#include <functional>
#include <set>

#include <shardwise/op-attrs/parallelizations.h>
#include <shardwise/report/answers.h>

#include "json_line.h"
#include "splits.h"

namespace shardwise::report {
namespace {

constexpr std::size_t MAX_ROWS_SHOWN = 16;
constexpr std::int64_t MAX_PIECES_SHOWN = 8;
constexpr std::size_t MAX_RUNS_SHOWN = 4;

struct Answer {
  Inference inference;
  std::vector<ParallelTensorShape> inputs;
  std::vector<ParallelTensorShape> outputs;
  HaloPlan halo;
  ExchangeList exchanges;
  Phases phases;
  std::vector<Task<Operator>> tasks;
};

Status find_answer(Query const& query, bool with_tasks, Answer& answer) {
  SHARDWISE_TRY(infer(query.op, query.inputs, query.allowances(), answer.inference));
  auto const& [signature, grid] = answer.inference;
  answer.inputs = get_input_shapes(signature, grid);
  SHARDWISE_ASSIGN(answer.outputs, get_output_shapes(signature, grid));
  SHARDWISE_ASSIGN(answer.halo, get_halo_plan(signature, grid));
  if (query.exchange) {
    SHARDWISE_ASSIGN(answer.exchanges, get_exchanges(signature, grid));
    answer.phases = get_phases(signature, grid);
  }
  if (with_tasks) {
    SHARDWISE_ASSIGN(answer.tasks, get_tasks(query.op, query.inputs, query.allowances()));
  }
  return {};
}

/// What writes a list, given what writes one element.
template <typename List, typename WriteElement>
auto list_with(List const& list, WriteElement const& write_element) {
  return [&list, write_element](JsonOutput& output) {
    output.open_list();
    for (auto const& element : list) {
      write_element(output, element);
    }
    output.close_list();
  };
}

std::string write_answer(Query const& query, Answer const& answer, Details details) {
  Signature const& signature = answer.inference.signature;
  auto const write_shape = [](JsonOutput& output, ParallelTensorShape const& shape) {
    write_json(output, shape);
  };
  auto const write_exchange = [&](JsonOutput& output, Exchange const& exchange) {
    write_fields(output, exchange, {{"over", list_factor_names(signature, exchange.factors)}});
  };
  auto const write_task = [&](JsonOutput& output, Task<Operator> const& task) {
    write_object(output, {{"exchanges", list_with(task.exchanges, write_exchange), query.exchange},
                          {"idle", task.is_idle(), query.any_cut},
                          {"inputs", task.inputs},
                          {"op", task.local_op},
                          {"outputs", task.outputs},
                          {"phases", answer.phases, query.exchange},
                          {"reads", task.reads}});
  };
  std::span const weights = std::span{answer.inputs}.subspan(query.inputs.size());
  ExchangedBytes const exchanged = add_up(answer.exchanges);
  return write_line({{"backward_exchange_bytes", exchanged.backward, query.exchange},
                     {"exchange_bytes", exchanged.forward, query.exchange},
                     {"exchanges", list_with(answer.exchanges, write_exchange), query.exchange},
                     {"halo", answer.halo.dims, query.halo},
                     {"halo_bytes", answer.halo.total_bytes, query.halo},
                     {"halo_transfers", answer.halo.transfers, query.halo},
                     {"outputs", answer.outputs},
                     {"phases", answer.phases, query.exchange},
                     {"signature", details.signature ? to_string(signature) : "", details.signature},
                     {"tasks", list_with(answer.tasks, write_task), details.tasks},
                     {"weights", list_with(weights, write_shape), !weights.empty()}});
}

/// A heading and its rows, of which a long list shows only the first.
std::string format_list(std::vector<std::string> heading, std::size_t count,
                        std::function<std::vector<std::string>(std::size_t)> const& get_row) {
  Rows rows{std::move(heading)};
  for (std::size_t index = 0; index < std::min(count, MAX_ROWS_SHOWN); ++index) {
    rows.push_back(get_row(index));
  }
  if (count > MAX_ROWS_SHOWN) {
    rows.push_back({fmt::format("and {} more; --json lists them all", count - MAX_ROWS_SHOWN)});
  }
  return format_table(rows, 4);
}

std::string format_halo(Signature const& signature, HaloPlan const& plan) {
  std::string text;
  for (HaloDim const& halo : plan.dims) {
    std::string const name{signature.factors[signature.inputs[0].axes[halo.dim].factor].name.view()};
    text += format_list({name, "owns", "needs"}, halo.pieces.size(), [&](std::size_t piece) {
      return std::vector{fmt::format("piece {}", piece), to_string(halo.pieces[piece].owns),
                         to_string(halo.pieces[piece].needs)};
    });
  }
  return text + format_list({"tasks", "send", "bytes"}, plan.transfers.size(), [&](std::size_t index) {
           HaloTransfer const& transfer = plan.transfers[index];
           return std::vector{fmt::format("{} -> {}", transfer.from, transfer.to), to_string(transfer.box),
                              std::to_string(transfer.bytes)};
         });
}

std::string format_phases(Signature const& signature, std::vector<Phase> const& phases) {
  std::vector<std::string> words;
  for (Phase const phase : phases) {
    bool const needs_name = phase.statistic >= 0 && signature.statistics.size() > 1;
    words.push_back(needs_name ? fmt::format("{} {}", phase.kind, signature.statistics[phase.statistic].name)
                               : fmt::format("{}", phase.kind));
  }
  return words.empty() ? "nothing" : fmt::format("{}", fmt::join(words, ", "));
}

std::string format_exchanges(Answer const& answer) {
  Signature const& signature = answer.inference.signature;
  Rows rows{{"statistic", "combined as", "over", "group", "forward", "backward"}};
  for (Exchange const& exchange : answer.exchanges) {
    rows.push_back({to_string(exchange.name), std::string{to_string(exchange.combination)},
                    fmt::format("{}", fmt::join(list_factor_names(signature, exchange.factors), ", ")),
                    format_count(exchange.group_size, "task"),
                    format_bytes(static_cast<double>(exchange.bytes)),
                    format_bytes(static_cast<double>(exchange.backward_bytes))});
  }
  return format_table(rows, 4) +
         format_table({{"forward phases", format_phases(signature, answer.phases.forward)},
                       {"backward phases", format_phases(signature, answer.phases.backward)}},
                      4);
}

std::string format_communication(Answer const& answer) {
  auto const& [signature, grid] = answer.inference;
  std::vector<std::string> costs;
  std::string tables;
  if (grid.needs_halo()) {
    costs.push_back("a halo of " + format_bytes(static_cast<double>(answer.halo.total_bytes)));
    tables += format_halo(signature, answer.halo);
  }
  if (!answer.exchanges.empty()) {
    costs.push_back(fmt::format("each exchanges up to {}",
                                format_bytes(static_cast<double>(add_up(answer.exchanges).forward))));
    tables += format_exchanges(answer);
  }
  return costs.empty() ? "no communication\n" : fmt::format("{}\n{}", fmt::join(costs, ", and "), tables);
}

/// A long list shows its last piece too, since that is where pieces run out.
std::string format_cut(std::int64_t size, Cut const& cut) {
  std::int64_t const degree = get_degree(cut);
  Rows rows;
  for (std::int64_t piece = 0; piece < degree; ++piece) {
    if (piece == MAX_PIECES_SHOWN - 2 && degree > MAX_PIECES_SHOWN) {
      rows.push_back({"..."});
      piece = degree - 2;
    }
    rows.push_back({fmt::format("piece {}", piece), format_runs(get_runs(size, cut, piece), MAX_RUNS_SHOWN)});
  }
  return fmt::format("  the pieces of {} hold\n{}", to_string(size, cut), format_table(rows, 4));
}

/// Each cut that is nested, in blocks or has an empty piece, once.
std::string format_irregular_cuts(Answer const& answer) {
  std::set<std::string> seen;
  std::string text;
  for (auto const* const shapes : {&answer.inputs, &answer.outputs}) {
    for (ParallelTensorShape const& shape : *shapes) {
      for (int dim = 0; dim < shape.rank() && seen.size() < MAX_ROWS_SHOWN; ++dim) {
        std::int64_t const size = shape.dims[dim].size;
        if (Cut const cut = get_cut(shape, dim);
            is_irregular(size, cut) && seen.insert(to_string(size, cut)).second) {
          text += format_cut(size, cut);
        }
      }
    }
  }
  return text;
}

std::string format_tasks(Answer const& answer) {
  bool const exchanges = !answer.exchanges.empty();
  std::vector<std::string> heading{"task", "reads", "makes", "by"};
  if (exchanges) {
    heading.insert(heading.end() - 1, {"in the group of", "forward", "backward"});
  }
  return format_list(heading, answer.tasks.size(), [&](std::size_t index) {
    Task<Operator> const& task = answer.tasks[index];
    std::vector row{std::to_string(index), task.reads.empty() ? "nothing" : to_string(task.reads[0]),
                    to_string(task.outputs[0].box)};
    if (exchanges) {
      std::vector<std::string> groups;
      groups.reserve(task.exchanges.size());
      for (Exchange const& exchange : task.exchanges) {
        groups.push_back(fmt::format("task {}", exchange.group));
      }
      ExchangedBytes const bytes = add_up(task.exchanges);
      row.insert(row.end(), {fmt::format("{}", fmt::join(groups, ", ")),
                             format_bytes(static_cast<double>(bytes.forward)),
                             format_bytes(static_cast<double>(bytes.backward))});
    }
    row.push_back(task.is_idle() ? "(idle)" : to_string(task.local_op));
    return row;
  });
}

std::string format_answer(Query const& query, Answer const& answer, Details details) {
  auto const& [signature, grid] = answer.inference;
  Rows rows;
  auto const add_row = [&](Operand const& operand, ParallelTensorShape const& shape, char const* remark) {
    rows.push_back({std::string{operand.name.view()}, to_string(shape),
                    "piece " + to_string(get_piece_shape(shape)), remark});
  };
  for (int index = 0; index < signature.input_count(); ++index) {
    add_row(signature.input_at(index), answer.inputs[index],
            index < static_cast<int>(query.inputs.size()) ? "" : "(derived)");
  }
  for (int index = 0; index < signature.output_count(); ++index) {
    add_row(signature.output_at(index), answer.outputs[index], "");
  }
  std::string text = format_heading(query) + format_table(rows);
  if (signature.degree_change.target != DegreeChange::Target::NONE) {
    text += fmt::format("  {} pieces become {}\n", grid.task_count, get_num_pieces(answer.outputs[0]));
  } else {
    text += fmt::format("  {} ({}), ", format_count(grid.task_count, "task"), to_string(signature, grid));
    text += format_communication(answer);
  }
  text += format_irregular_cuts(answer);
  if (details.tasks) {
    text += format_tasks(answer);
  }
  return details.signature ? text + to_string(signature) + '\n' : text;
}

}  // namespace

Result<std::string> report_inference(Query const& query, Format format, Details details) {
  Answer answer;
  SHARDWISE_TRY(find_answer(query, details.tasks, answer));
  return format == Format::JSON ? write_answer(query, answer, details)
                                : format_answer(query, answer, details);
}

}  // namespace shardwise::report
