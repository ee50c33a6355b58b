#pragma once

#include <compare>
#include <string>

#include "table/columns.h"

namespace stepwatch {

/// The full name of a range or a mark.
struct QualifiedName {
  std::string domain;
  std::string name;

  static constexpr auto columns() {
    return std::tuple(column("domain", &QualifiedName::domain,
                             "Its domain, which is `default` if none was given."),
                      column("name", &QualifiedName::name, "Its name."));
  }

  /// "name", or "name [domain]" outside the default domain.
  std::string display() const { return domain == "default" ? name : name + " [" + domain + "]"; }

  friend auto operator<=>(const QualifiedName&, const QualifiedName&) = default;
};

}  // namespace stepwatch
