#include "tools/report/render.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/base/units.h"
#include "tools/report/document.h"

namespace blockfit::report {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// A document with `text` in every place that holds some.
Document Everywhere(const std::string& text) {
  return {.title = text,
          .elements = {Heading{text}, Paragraph{text, Tone::kBad}, List{{text}}, Code{text},
                       Table{{{text}}, {{{text}, true}}}, MemoryBars{{{text, 2, {{text, 1}}}}},
                       Chart{text, text, {{text, {{1, 0}, {2, 5}}}}}}};
}

TEST(Text, AlignsColumnsByCharacters) {
  const Table table{.columns = {{"Part", Table::Align::kLeft}, {"GiB"}},
                    .rows = {{{"tête", "1.50"}}, {{"x"}}, {{"total", "11.50"}, true}}};
  EXPECT_EQ(RenderText({.elements = {table}}),
            "Part     GiB\n"
            "tête    1.50\n"
            "x\n"
            "────────────\n"
            "total  11.50\n");
}

TEST(Text, DrawsBarsToOneScaleAndMarksExcess) {
  const MemoryBars bars{{{"a", 24 * kGiB, {{"weights", 2 * kGiB}, {"cache", 3 * kGiB}}},
                         {"b", 24 * kGiB, {{"weights", 48 * kGiB}}}}};
  const std::string text = RenderText({.elements = {bars}});
  EXPECT_THAT(text, HasSubstr("a  ██▓▓▓···················  "));
  EXPECT_THAT(text, HasSubstr("48.00 of 24.00 GiB, 24.00 GiB over"));
  EXPECT_THAT(text, HasSubstr("█ weights  ▓ cache\n"));
}

TEST(Text, HasEscapeCodesOnlyWhenAskedForColour) {
  EXPECT_THAT(RenderText(Everywhere("\x1b[2J")), Not(HasSubstr("\x1b")));
  const std::string coloured = RenderText(Everywhere("\x1b[2J"), /*color=*/true);
  EXPECT_THAT(coloured, HasSubstr("\x1b[1;31m"));
  EXPECT_THAT(coloured, Not(HasSubstr("\x1b[2J")));
}

TEST(Markdown, NamesStayText) {
  EXPECT_EQ(RenderMarkdown({.title = "<b>[a](http://b)", .elements = {Paragraph{"1. a|*b*"}}}),
            "# \\<b\\>\\[a\\](http\\://b)\n\n1\\. a\\|\\*b\\*\n");
  EXPECT_THAT(RenderMarkdown({.elements = {Code{"a\n```\nb"}}}),
              HasSubstr("``````\na\n```\nb\n``````\n"));
}

TEST(Html, NamesStayText) {
  const std::string html = RenderHtml(Everywhere("\"><script>"));
  EXPECT_THAT(html, Not(HasSubstr("<script")));
  EXPECT_THAT(html, HasSubstr("<h1>&quot;&gt;&lt;script&gt;</h1>"));
}

TEST(Html, ChartsZeroOnALogarithmicAxis) {
  const Chart chart{"context", "users", {{"", {{1024, 8}, {2048, 2}, {4096, 0}}}}};
  EXPECT_THAT(RenderHtml({.elements = {chart}}),
              HasSubstr(R"(points="72.0,12.0 401.0,132.0 730.0,252.0 ")"));
}

}  // namespace
}  // namespace blockfit::report
