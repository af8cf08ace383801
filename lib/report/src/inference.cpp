#include <functional>

#include <shardwise/op-attrs/parallelizations.h>
#include <shardwise/report/answers.h>

#include "json_line.h"

namespace shardwise::report {
namespace {

constexpr std::size_t MAX_ROWS_SHOWN = 16;

struct Answer {
  Inference inference;
  std::vector<ParallelTensorShape> inputs;
  std::vector<ParallelTensorShape> outputs;
  HaloPlan halo;
  std::vector<Task<Operator>> tasks;
};

Status find_answer(Query const& query, bool with_tasks, Answer& answer) {
  SHARDWISE_TRY(infer(query.op, query.inputs, query.halos(), answer.inference));
  auto const& [signature, grid] = answer.inference;
  answer.inputs = get_input_shapes(signature, grid);
  SHARDWISE_ASSIGN(answer.outputs, get_output_shapes(signature, grid));
  SHARDWISE_ASSIGN(answer.halo, get_halo_plan(signature, grid));
  if (with_tasks) {
    SHARDWISE_ASSIGN(answer.tasks, get_tasks(query.op, query.inputs, query.halos()));
  }
  return {};
}

Json make_json(Query const& query, Answer const& answer, Details details) {
  Json json{{"outputs", write_json(answer.outputs)}};
  for (std::size_t index = query.inputs.size(); index < answer.inputs.size(); ++index) {
    json["weights"].push_back(write_json(answer.inputs[index]));
  }
  if (query.halo) {
    json["halo"] = write_json(answer.halo.dims);
    json["halo_transfers"] = write_json(answer.halo.transfers);
    json["halo_bytes"] = answer.halo.total_bytes;
  }
  for (Task<Operator> const& task : answer.tasks) {
    json["tasks"].push_back({{"op", write_json(task.local_op)},
                             {"inputs", write_json(task.inputs)},
                             {"reads", write_json(task.reads)},
                             {"outputs", write_json(task.outputs)}});
  }
  if (details.signature) {
    json["signature"] = to_string(answer.inference.signature);
  }
  return json;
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
    text += grid.needs_halo()
                ? fmt::format("a halo of {}\n{}", format_bytes(static_cast<double>(answer.halo.total_bytes)),
                              format_halo(signature, answer.halo))
                : "no communication\n";
  }
  if (details.tasks) {
    text += format_list({"task", "reads", "makes", "by"}, answer.tasks.size(), [&](std::size_t index) {
      Task<Operator> const& task = answer.tasks[index];
      return std::vector{std::to_string(index), to_string(task.reads[0]), to_string(task.outputs[0].box),
                         to_string(task.local_op)};
    });
  }
  return details.signature ? text + to_string(signature) + '\n' : text;
}

}  // namespace

Result<std::string> report_inference(Query const& query, Format format, Details details) {
  Answer answer;
  SHARDWISE_TRY(find_answer(query, details.tasks, answer));
  return format == Format::JSON ? to_line(make_json(query, answer, details))
                                : format_answer(query, answer, details);
}

}  // namespace shardwise::report
