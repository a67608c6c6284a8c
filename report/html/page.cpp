#include "report/html/page.h"

#include <filesystem>

#include "ir/analysis/symbolic_count.h"

namespace circlet {

Html page(std::string_view tool, const std::string& title, const Html& lead, const std::vector<Section>& sections) {
  const Html style(
#include "page.css.inc"
  );
  Html links, body;
  for (size_t i = 0; i < sections.size(); ++i) {
    const Section& section = sections[i];
    Html heading("{}", section.title);
    if (section.count >= 0) heading.add(R"( <span class="count">{}</span>)", with_commas(section.count));
    links.add(R"(<a href="#s{}">{}</a>)", i, heading);
    body.add("<section id=\"s{}\">\n<h2>{}</h2>\n{}</section>\n", i, heading, section.body);
  }
  return Html(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}: {1}</title>
<style>
{2}</style>
</head>
<body>
<header><p class="tool">Circlet · {0}</p><h1>{1}</h1>{3}<nav>{4}</nav></header>
<main>
{5}</main>
</body>
</html>
)",
              tool, title, style, lead, links, body);
}

Html folded(const Html& summary, const Html& body) {
  return Html("<details><summary>{}</summary>{}</details>\n", summary, body);
}

Html first_of(const std::vector<Html>& items, size_t max_count) {
  Html first, rest;
  for (size_t i = 0; i < items.size(); ++i) (i < max_count ? first : rest) += items[i];
  if (!rest.empty()) first += folded(Html("{} more", items.size() - max_count), rest);
  return first;
}

Html table(const Html& head, const Html& rows) {
  return Html("<div class=\"scroll\"><table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>\n", head, rows);
}

Html name_list(const std::vector<std::string>& names) {
  Html list;
  for (const std::string& name : names) list.add(R"(<code class="name">{}</code> )", name);
  return list;
}

std::string file_title(const std::string& path) { return std::filesystem::path(path).filename(); }

}  // namespace circlet
