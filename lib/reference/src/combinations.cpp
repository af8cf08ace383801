#include "combinations.h"

#include <numeric>

#include "numbers.h"

namespace shardwise::reference {
namespace {

using Row = std::span<double>;
using ConstRow = std::span<double const>;

enum { GREATEST, EXPONENTIALS, FIRST_ADDED };
enum { COUNT, MEAN, SQUARES };

bool picks(Exchange const& exchange) {
  return exchange.combination == Combination::LARGEST || exchange.combination == Combination::SMALLEST;
}

/// `exp(own - greatest)`, which is 1 for equal infinities too.
double rescale(double own, double greatest) {
  return own == greatest ? 1 : std::exp(own - greatest);
}

void merge_log_sum_exp(Row total, ConstRow row) {
  double const greatest = max_of(total[GREATEST], row[GREATEST]);
  total[EXPONENTIALS] = total[EXPONENTIALS] * rescale(total[GREATEST], greatest) +
                        row[EXPONENTIALS] * rescale(row[GREATEST], greatest);
  total[GREATEST] = greatest;
  for (std::size_t place = FIRST_ADDED; place < row.size(); ++place) {
    total[place] += row[place];
  }
}

void merge_moments(Row total, ConstRow row) {
  if (row[COUNT] == 0) {
    return;
  }
  double const share = row[COUNT] / (total[COUNT] + row[COUNT]);
  double const gap = row[MEAN] - total[MEAN];
  total[SQUARES] += row[SQUARES] + (total[COUNT] == 0 ? 0 : gap * gap * total[COUNT] * share);
  total[MEAN] += gap * share;
  total[COUNT] += row[COUNT];
}

void merge_extremes(Row total, ConstRow row, bool largest) {
  std::size_t const width = row.size() / 2;
  std::vector<std::pair<double, double>> entries;
  for (ConstRow const source : {ConstRow{total}, row}) {
    for (std::size_t place = 0; place < width; ++place) {
      if (source[width + place] != NO_POSITION) {
        entries.emplace_back(source[place], source[width + place]);
      }
    }
  }
  std::sort(entries.begin(), entries.end(), [&](auto const& a, auto const& b) {
    return is_more_extreme(a.first, b.first, largest) ||
           (!is_more_extreme(b.first, a.first, largest) && a.second < b.second);
  });
  for (std::size_t place = 0; place < std::min(width, entries.size()); ++place) {
    std::tie(total[place], total[width + place]) = entries[place];
  }
}

void merge_row(Exchange const& exchange, Row total, ConstRow row) {
  auto const merge_each = [&](double (*function)(DataType, double, double)) {
    std::transform(total.begin(), total.end(), row.begin(), total.begin(),
                   [&](double a, double b) { return function(exchange.dtype, a, b); });
  };
  switch (exchange.combination) {
    case Combination::SUM:
    case Combination::PREFIX:
    case Combination::SUFFIX:
      return merge_each(add);
    case Combination::PRODUCT:
      return merge_each(multiply);
    case Combination::LOG_SUM_EXP:
      return merge_log_sum_exp(total, row);
    case Combination::MOMENTS:
      return merge_moments(total, row);
    case Combination::LARGEST:
    case Combination::SMALLEST:
      return merge_extremes(total, row, exchange.combination == Combination::LARGEST);
  }
}

/// Sums are of f32 or wider, and extremes are values as they came.
void round_statistic(Exchange const& exchange, Rows& rows) {
  if (exchange.dtype == DataType::F32 && !picks(exchange)) {
    for (double& number : rows) {
      number = static_cast<float>(number);
    }
  }
}

void pull_back_row(Exchange const& exchange, ConstRow own, ConstRow result, ConstRow gradient, Row pulled) {
  std::size_t const width = gradient.size();
  switch (exchange.combination) {
    case Combination::SUM:
    case Combination::PREFIX:
    case Combination::SUFFIX:
      std::copy(gradient.begin(), gradient.end(), pulled.begin());
      return;
    case Combination::PRODUCT:
      for (std::size_t place = 0; place < width; ++place) {
        pulled[place] = gradient[place] * result[place] / own[place];
      }
      return;
    case Combination::LOG_SUM_EXP:
      if (own[EXPONENTIALS] != 0) {
        pulled[EXPONENTIALS] = gradient[0] * rescale(own[GREATEST], result[GREATEST]) / result[EXPONENTIALS];
        pulled[GREATEST] = pulled[EXPONENTIALS] * own[EXPONENTIALS];
      }
      std::copy(gradient.begin() + 1, gradient.end(), pulled.begin() + FIRST_ADDED);
      return;
    case Combination::MOMENTS:
      pulled[MEAN] =
          own[COUNT] * (gradient[0] / result[COUNT] + 2 * gradient[1] * (own[MEAN] - result[MEAN]));
      pulled[SQUARES] = gradient[1];
      return;
    case Combination::LARGEST:
    case Combination::SMALLEST:
      for (std::size_t place = 0; place < width; ++place) {
        ConstRow const winners = result.subspan(width);
        auto const winner = std::find(winners.begin(), winners.end(), own[width + place]);
        pulled[place] = winner != winners.end() ? gradient[winner - winners.begin()] : 0;
      }
      return;
  }
}

}  // namespace

std::int64_t count_rows(Exchange const& exchange) {
  return get_num_elements(get_whole_box(exchange.rows));
}

std::int64_t count_numbers_in_row(Exchange const& exchange) {
  if (exchange.combination == Combination::MOMENTS) {
    return SQUARES + 1;
  }
  if (exchange.combination == Combination::LOG_SUM_EXP) {
    return FIRST_ADDED + exchange.width;
  }
  return picks(exchange) ? 2 * exchange.width : exchange.width;
}

std::vector<std::int64_t> list_gradient_places(Exchange const& exchange) {
  std::vector<std::int64_t> places(picks(exchange) ? exchange.width : count_numbers_in_row(exchange));
  std::iota(places.begin(), places.end(), 0);
  // A count has no gradient. The greatest value and the exponentials matter only as one log-sum-exp.
  if (exchange.combination == Combination::MOMENTS) {
    places.erase(places.begin() + COUNT);
  } else if (exchange.combination == Combination::LOG_SUM_EXP) {
    places.erase(places.begin() + EXPONENTIALS);
  }
  return places;
}

std::int64_t count_bytes(Exchange const& exchange) {
  std::int64_t const positions = picks(exchange) ? exchange.width : 0;
  return count_rows(exchange) * ((count_numbers_in_row(exchange) - positions) * size_of(exchange.dtype) +
                                 positions * size_of(DataType::I64));
}

Rows make_identity(Exchange const& exchange) {
  std::int64_t const numbers = count_numbers_in_row(exchange);
  Rows rows(count_rows(exchange) * numbers, exchange.combination == Combination::PRODUCT ? 1 : 0);
  for (auto row = rows.begin(); row != rows.end(); row += numbers) {
    if (exchange.combination == Combination::LOG_SUM_EXP) {
      row[GREATEST] = -HUGE_VAL;
    } else if (picks(exchange)) {
      std::fill(row + exchange.width, row + numbers, NO_POSITION);
    }
  }
  return rows;
}

std::vector<Rows> combine_members(Exchange const& exchange, std::vector<Rows> members, bool rounds) {
  auto const numbers = static_cast<std::size_t>(count_numbers_in_row(exchange));
  bool const is_suffix = exchange.combination == Combination::SUFFIX;
  Rows total = make_identity(exchange);
  for (std::size_t turn = 0; turn < members.size(); ++turn) {
    // Each member is left with the total of those before it.
    Rows rows = std::exchange(members[is_suffix ? members.size() - 1 - turn : turn], total);
    if (rounds) {
      round_statistic(exchange, rows);
    }
    for (std::size_t start = 0; start < total.size(); start += numbers) {
      merge_row(exchange, Row{total}.subspan(start, numbers), ConstRow{rows}.subspan(start, numbers));
    }
    if (rounds) {
      round_statistic(exchange, total);
    }
  }
  if (!is_suffix && exchange.combination != Combination::PREFIX) {
    std::fill(members.begin(), members.end(), total);
  }
  return members;
}

Exchange get_backward_exchange(Exchange exchange) {
  using enum Combination;
  exchange.width = std::ssize(list_gradient_places(exchange));
  exchange.combination =
      exchange.combination == PREFIX ? SUFFIX : (exchange.combination == SUFFIX ? PREFIX : SUM);
  return exchange;
}

Rows get_contribution_gradient(Exchange const& exchange, Rows const& contribution, Rows const& result,
                               Rows const& gradient) {
  auto const numbers = static_cast<std::size_t>(count_numbers_in_row(exchange));
  std::size_t const width = list_gradient_places(exchange).size();
  Rows pulled(contribution.size());
  for (std::size_t row = 0; row * numbers < pulled.size(); ++row) {
    pull_back_row(exchange, ConstRow{contribution}.subspan(row * numbers, numbers),
                  ConstRow{result}.subspan(row * numbers, numbers),
                  ConstRow{gradient}.subspan(row * width, width),
                  Row{pulled}.subspan(row * numbers, numbers));
  }
  return pulled;
}

}  // namespace shardwise::reference
