#pragma once

#include <compare>
#include <string>

namespace stepwatch {

/// The full name of a range or a mark.
struct QualifiedName {
  std::string domain;
  std::string name;

  /// "name", or "name [domain]" outside the default domain.
  std::string display() const { return domain == "default" ? name : name + " [" + domain + "]"; }

  friend auto operator<=>(const QualifiedName&, const QualifiedName&) = default;
};

}  // namespace stepwatch
