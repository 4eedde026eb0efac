#ifndef BLOCKFIT_TOOLS_REPORT_DOCUMENT_H_
#define BLOCKFIT_TOOLS_REPORT_DOCUMENT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

// What a report says, apart from how it is drawn. Every string is plain text: each renderer escapes
// it, so names from configs and logs need no care here.

namespace blockfit::report {

enum class Tone : uint8_t { kPlain, kMuted, kGood, kWarning, kBad };

struct Heading {
  std::string text;
};

// A tone of good, warning or bad marks a verdict.
struct Paragraph {
  std::string text;
  Tone tone = Tone::kPlain;
};

struct List {
  std::vector<std::string> items;
};

// Shown as it is, to be copied: a command or a snippet.
struct Code {
  std::string text;
};

struct Table {
  enum class Align : uint8_t { kLeft, kRight };
  struct Column {
    std::string title;  // A table whose titles are all empty has no header.
    Align align = Align::kRight;
  };
  struct Row {
    std::vector<std::string> cells;  // Missing ones are blank.
    bool total = false;              // Set off as the sum of those above.
  };

  std::vector<Column> columns;
  std::vector<Row> rows;
};

// Stacked bars on one scale. Segments with the same label get the same colour.
struct MemoryBars {
  struct Segment {
    std::string label;
    int64_t bytes = 0;
  };
  struct Bar {
    std::string label;
    // What the segments leave of this is drawn empty, and what exceeds it is marked. 0 for none.
    int64_t capacity = 0;
    std::vector<Segment> segments;
  };

  std::vector<Bar> bars;
};

// Counts against counts, such as users against context: lines on logarithmic axes in HTML, and a
// table elsewhere. Keep to about a dozen values of x.
struct Chart {
  struct Point {
    int64_t x = 0;
    int64_t y = 0;
  };
  struct Series {
    std::string label;
    std::vector<Point> points;  // By rising x.
  };

  std::string x_label;
  std::string y_label;
  std::vector<Series> series;
  std::optional<Point> marker;  // The workload that was asked about.
};

// Choices on two logarithmic axes, with a line through those that no other beats on both. Outside
// HTML it is a table of those alone. Every figure is above 0.
struct Frontier {
  struct Choice {
    std::string label;
    double x = 0;
    double y = 0;
    bool on_frontier = false;
  };
  struct Group {
    std::string label;
    std::vector<Choice> choices;
  };

  std::string x_label;
  std::string y_label;
  std::vector<Group> groups;
};

using Element = std::variant<Heading, Paragraph, List, Code, Table, MemoryBars, Chart, Frontier>;

struct Document {
  // Heads a page. A terminal goes straight to the first element.
  std::string title;
  std::vector<Element> elements;

  void Add(Element element);
};

}  // namespace blockfit::report

#endif  // BLOCKFIT_TOOLS_REPORT_DOCUMENT_H_
