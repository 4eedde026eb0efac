#include "tools/report/document.h"

#include <utility>

namespace blockfit::report {

// Out of line, so that the variant's code is compiled once and not in every report.
void Document::Add(Element element) { elements.push_back(std::move(element)); }

}  // namespace blockfit::report
