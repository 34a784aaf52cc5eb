// Charts as inline SVG, coloured by the page's style.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tuner/cli/report/html.hpp"

namespace tiletune::cli {

struct ChartPoint {
  double x = 0;
  double y = 0;
  std::string tooltip{};
};

struct Series {
  enum class Style { line, dots };

  std::string name;  ///< For the legend. If empty, the series is left out of it.
  Style style = Style::line;
  std::size_t colour = 0;
  std::vector<ChartPoint> points{};
};

struct ChartAxis {
  std::string label;  ///< If it ends in "bytes", ticks are in KiB and MiB.
  bool logarithmic = false;
};

struct Chart {
  std::string title;
  ChartAxis x, y;
  std::vector<Series> series{};
};

/// Points that its axes cannot show are left out, and a chart with none is empty.
Html figure(Chart chart);

struct RatioBar {
  std::string label;
  double ratio = 1;
};

/// A bar for each ratio, on a logarithmic axis: from 1 to the right for a gain, and to the left for a loss.
Html ratio_bars(const std::string& title, std::span<const RatioBar> bars);

}  // namespace tiletune::cli
