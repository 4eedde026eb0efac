#ifndef BLOCKFIT_TOOLS_REPORT_RENDER_H_
#define BLOCKFIT_TOOLS_REPORT_RENDER_H_

#include <string>

#include "tools/report/document.h"

namespace blockfit::report {

// For a terminal. `color` adds ANSI colours.
std::string RenderText(const Document& document, bool color = false);

// GitHub-flavoured Markdown.
std::string RenderMarkdown(const Document& document);

// One self-contained page, with no script and no outside asset.
std::string RenderHtml(const Document& document);

}  // namespace blockfit::report

#endif  // BLOCKFIT_TOOLS_REPORT_RENDER_H_
