#pragma once

#include <optional>
#include <string>

#include <shardwise/op-attrs/shape_error.h>

namespace shardwise {

/// Why anything larger than one query failed: reading text, building a graph, planning, or running a kernel.
/// A query's own refusal is a `ShapeError`, which allocates nothing, and converts to this with its code.
struct Error {
  ErrorCode code = ErrorCode::UNREADABLE;
  std::string message{};
  std::optional<ShapeError> refusal{};  ///< If shape inference was the cause.
  std::optional<std::string> node{};    ///< In a graph, the first at fault.
  std::optional<double> least_bytes{};  ///< With `does_not_fit`, the least memory that was found.

  Error() = default;
  Error(ErrorCode cause, std::string text) : code(cause), message(std::move(text)) {}
  // These two are implicit, so that `SHARDWISE_TRY` passes them on.
  Error(std::string complaint_about_text) : message(std::move(complaint_about_text)) {}
  Error(ShapeError const& error) : code(error.code), message(error.message()), refusal(error) {}

  /// The same error, with `context` and a colon before its message.
  Error within(std::string_view context) const {
    Error placed = *this;
    placed.message = std::string{context} + ": " + message;
    return placed;
  }

  auto operator<=>(Error const&) const = default;
  static constexpr auto fields() {
    return std::tuple{required("code", &Error::code), required("message", &Error::message),
                      defaulted("refusal", &Error::refusal), defaulted("node", &Error::node),
                      defaulted("least_bytes", &Error::least_bytes)};
  }
};

inline std::string to_string(Error const& error) {
  return error.message;
}

/// The result of reading text, or of building from it. The error names the place and the cause.
template <typename T>
using Parsed = tl::expected<T, Error>;

inline tl::unexpected<Error> failure(ErrorCode code, std::string message) {
  return tl::unexpected{Error{code, std::move(message)}};
}

}  // namespace shardwise

template <>
class tl::bad_expected_access<shardwise::Error> : public shardwise::detail::FailedAccess<shardwise::Error> {
  using FailedAccess::FailedAccess;
};
