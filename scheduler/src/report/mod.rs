//! The HTML pages: a campaign's report, and a scheduler's overview. Each stands alone, and escapes all text.

mod campaign;
mod chart;
mod family;
pub(crate) mod folding;
mod outage;
mod overview;
mod plot;
mod tasks;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tunefleet_common::text::escaped;

pub(crate) use campaign::campaign;
pub(crate) use family::families;
pub(crate) use outage::Outage;
pub(crate) use overview::overview;

/// Nothing may load from elsewhere, even if some text were to slip through as markup.
const CONTENT_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'; img-src data:";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PageMode {
    File,
    /// Served by a scheduler, from which it refreshes itself.
    Live,
}

fn page(title: &str, mode: PageMode, content: &Markup) -> String {
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
                link rel="icon" href="data:,";
                title { (title) " · tunefleet" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body data-live[mode == PageMode::Live] {
                p #offline hidden role="alert" {}
                main { (content) }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    // Markup's own escaping lets through the marks that reorder text.
    escaped(&markup.into_string(), &['\n', '\r', '\t'])
}

/// A heading that starts with `>` is that of a column of numbers.
fn headings(names: &[&str]) -> Markup {
    html! { thead { tr { @for name in names { th .number[name.starts_with('>')] { (name.trim_start_matches('>')) } } } } }
}
