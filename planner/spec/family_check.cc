#include "planner/spec/family_check.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "planner/inventory/traits.h"
#include "planner/spec/family.h"
#include "planner/spec/layer_types.h"
#include "planner/spec/vocabulary.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

constexpr int kNewestVersion = 1;

using ItemCheck = absl::FunctionRef<absl::Status(const JsonNode&)>;
using MemberCheck = absl::FunctionRef<absl::Status(std::string_view, const JsonNode&)>;

absl::Status CheckLength(const JsonNode& node) {
  if (std::cmp_less_equal(node.size(), kMaxFamilyItems)) return absl::OkStatus();
  return node.Error(absl::StrCat("the limit is ", kMaxFamilyItems, " items"));
}

// These two pass over a node that is not present.
absl::Status EachItem(const JsonNode& array, ItemCheck check) {
  if (!array.present()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckLength(array));
  ASSIGN_OR_RETURN(const std::vector<JsonNode> items, array.Items());
  for (const JsonNode& item : items) RETURN_IF_ERROR(check(item));
  return absl::OkStatus();
}

absl::Status EachMember(const JsonNode& object, MemberCheck check) {
  if (!object.present()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckLength(object));
  ASSIGN_OR_RETURN(const auto members, object.Members());
  for (const auto& [key, value] : members) RETURN_IF_ERROR(check(key, value));
  return absl::OkStatus();
}

absl::Status EachRule(const JsonNode& section, ItemCheck check) {
  return EachMember(section["schedule"], [&](std::string_view, const JsonNode& rules) {
    return EachItem(rules, check);
  });
}

// A section is the entry itself or one of its cases.
absl::Status EachSection(const JsonNode& entry, ItemCheck check) {
  RETURN_IF_ERROR(check(entry));
  return EachItem(entry["cases"], check);
}

absl::Status CheckString(const JsonNode& node) { return node.String().status(); }

// Conditions compare text, so an alias or another spelling would never hold.
absl::Status CheckLabel(const JsonNode& label, const auto& table) {
  if (!label.present()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string_view text, label.String());
  const std::vector<std::string_view> known = NamesIn(table);
  if (std::ranges::find(known, text) != known.end()) return absl::OkStatus();
  return label.Locate(UnknownNameError("layer type", text, known));
}

absl::Status CheckLoader(const JsonNode& loader) {
  if (!loader.present() || loader.Serialize() == "false") return absl::OkStatus();
  RETURN_IF_ERROR(loader.CheckKeys(
      {"rename", "auto_class", "cannot_quantize", "cannot_offload", "cannot_rebuild"}));
  // The name goes into Python that blockfit prints.
  ASSIGN_OR_RETURN(const std::string_view name, loader["auto_class"].StringOr(""));
  if (!std::ranges::all_of(name, absl::ascii_isalnum)) {
    return loader["auto_class"].Error("expected the name of a class");
  }
  return EachItem(loader["rename"], [](const JsonNode& pair) {
    return pair.size() == 2 ? EachItem(pair, CheckString) : pair.Error("expected [from, to]");
  });
}

absl::Status CheckSection(const JsonNode& section) {
  RETURN_IF_ERROR(EachMember(section["keys"], [](std::string_view, const JsonNode& keys) {
    return keys.size() == 0 ? keys.Error("expected a list of keys") : EachItem(keys, CheckString);
  }));
  RETURN_IF_ERROR(EachItem(section["norms"], CheckString));
  if (section["names"].present()) RETURN_IF_ERROR(section["names"].CheckKeys(kNameSlots));
  if (section["schedule"].present()) {
    RETURN_IF_ERROR(section["schedule"].CheckKeys({"layer", "mlp", "indexer"}));
  }
  RETURN_IF_ERROR(EachRule(section, [](const JsonNode& rule) {
    if (rule["list"].present()) return rule.CheckKeys({"if", "list", "labels", "may_be_longer"});
    if (rule["at"].present()) return rule.CheckKeys({"if", "type", "at", "first_index"});
    return rule.CheckKeys({"if", "type", "from", "below", "every", "offset", "list", "at"});
  }));
  return EachMember(section["tensors"], [](std::string_view, const JsonNode& tensor) {
    return tensor.present() ? tensor.CheckKeys({"shape", "role", "kind", "dtype"})
                            : absl::OkStatus();
  });
}

// Visits each setting that the entry gives a value or keys.
absl::Status EachDefinition(const JsonNode& entry, MemberCheck visit) {
  return EachSection(entry, [&](const JsonNode& section) {
    for (const std::string_view table : {"defaults", "fixed", "keys"}) {
      RETURN_IF_ERROR(EachMember(section[table], visit));
    }
    return absl::OkStatus();
  });
}

// Visits each setting that a condition, a rule or a shape of the entry reads.
absl::Status EachUse(const JsonNode& entry, MemberCheck visit) {
  const auto operand = [&](const JsonNode& field) {
    return field.is_string() ? visit(*field.String(), field) : absl::OkStatus();
  };
  return EachSection(entry, [&](const JsonNode& section) {
    RETURN_IF_ERROR(EachMember(section["when"], [&](std::string_view name, const JsonNode& value) {
      return name == "layer_type" || name == "mlp_type" ? absl::OkStatus() : visit(name, value);
    }));
    RETURN_IF_ERROR(EachRule(section, [&](const JsonNode& rule) {
      for (const std::string_view key : {"if", "list", "at", "from", "below", "every", "offset"}) {
        RETURN_IF_ERROR(operand(rule[key]));
      }
      return absl::OkStatus();
    }));
    return EachMember(section["tensors"], [&](std::string_view, const JsonNode& tensor) {
      return EachItem(tensor["shape"], operand);
    });
  });
}

using Walk = absl::Status (*)(const JsonNode&, MemberCheck);

// Each name that `checked` finds in the last entry must be a part's, or be found by `other`.
absl::Status CheckCovered(const Family& family, Walk checked, Walk other) {
  std::vector<std::string_view> known(std::begin(kPartSettings), std::end(kPartSettings));
  for (const JsonDocument& entry : family.entries) {
    RETURN_IF_ERROR(other(entry.root(), [&](std::string_view name, const JsonNode&) {
      known.push_back(name);
      return absl::OkStatus();
    }));
  }
  std::ranges::sort(known);
  return checked(family.entries.back().root(), [&](std::string_view name, const JsonNode& place) {
    if (std::ranges::binary_search(known, name)) return absl::OkStatus();
    return place.Locate(UnknownNameError("setting", name, known));
  });
}

}  // namespace

absl::Status CheckFamilyEntry(const JsonNode& entry) {
  RETURN_IF_ERROR(entry.CheckKeys({"version", "model_type", "parent", "note", "defaults", "keys",
                                   "fixed", "schedule", "norms", "tensors", "names", "cases",
                                   "text", "towers", "traits", "loader"}));
  if (entry["traits"].present()) RETURN_IF_ERROR(entry["traits"].CheckKeys(kTraits));
  RETURN_IF_ERROR(CheckLoader(entry["loader"]));
  RETURN_IF_ERROR(entry.Version(kNewestVersion).status());
  if (entry["text"].present()) {
    RETURN_IF_ERROR(
        entry["text"].CheckKeys({"family", "any_family", "may_be_flat", "when_absent"}));
  }
  RETURN_IF_ERROR(EachItem(entry["cases"], [](const JsonNode& option) {
    RETURN_IF_ERROR(option.CheckKeys({"when", "note", "refuse", "defaults", "keys", "fixed",
                                      "schedule", "norms", "tensors", "names"}));
    RETURN_IF_ERROR(CheckLabel(option["when"]["layer_type"], kLayerTypes));
    RETURN_IF_ERROR(CheckLabel(option["when"]["mlp_type"], kMlpTypes));
    return option["when"].Members().status();
  }));
  return EachSection(entry, CheckSection);
}

absl::Status CheckFamilySettings(const Family& family) {
  RETURN_IF_ERROR(CheckCovered(family, EachDefinition, EachUse));
  return CheckCovered(family, EachUse, EachDefinition);
}

}  // namespace blockfit
