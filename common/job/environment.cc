#include "common/job/environment.h"

#include <map>

namespace coord {

v1::Variable& AddVariable(Variables& variables, v1::Origin origin, absl::string_view name,
                          const absl::AlphaNum& value) {
  v1::Variable& variable = *variables.Add();
  variable.set_name(std::string(name));
  variable.set_value(std::string(value.Piece()));
  variable.set_origin(origin);
  return variable;
}

std::vector<const v1::Variable*> ResolveEnvironment(
    std::initializer_list<const Variables*> layers) {
  std::map<absl::string_view, const v1::Variable*> winners;
  for (const Variables* layer : layers) {
    for (const v1::Variable& variable : *layer) {
      const v1::Variable*& winner = winners[variable.name()];
      if (winner == nullptr || variable.origin() >= winner->origin()) winner = &variable;
    }
  }
  std::vector<const v1::Variable*> environment;
  for (const auto& [name, variable] : winners) {
    if (!variable->unset()) environment.push_back(variable);
  }
  return environment;
}

}  // namespace coord
