//! To be read: all that is known of an agent, and what a project's checks came to.

use ratatui::text::Line;

use super::Overlay;
use super::reader::Reader;
use crate::base::text;
use crate::orchestrator::roster::title;
use crate::protocol::{CheckReport, Row};
use crate::tui::tiles::check_spans;
use crate::tui::wrap::{Break, hang, words, wrap};

const LABEL_COLUMNS: usize = 9;

pub fn facts(row: Row) -> impl Overlay {
    Reader::new(title(&row), 76, move |canvas, scene, width| {
        let fact = |(label, fact): (&str, String)| {
            let lines = words(canvas.theme.span("text", fact), width.saturating_sub(LABEL_COLUMNS));
            hang(canvas.theme.span("muted", text::pad(label, LABEL_COLUMNS)), lines)
        };
        row.facts(scene.now).into_iter().flat_map(fact).collect()
    })
}

pub fn checks(report: CheckReport) -> impl Overlay {
    Reader::new("checks", 96, move |canvas, _, width| {
        let (theme, (sign, status)) = (canvas.theme, check_spans(canvas.theme, report.status));
        let mut lines = vec![Line::from(vec![
            sign,
            " ".into(),
            status,
            theme.span("muted", format!(" in {:.1} s", report.seconds)),
        ])];
        lines.extend(words(theme.span("text", &report.reason), width));
        if !report.output.trim().is_empty() {
            lines.push(Line::default());
            lines.extend(wrap(&[theme.span("muted", report.output.trim_end())], width, Break::Anywhere));
        }
        lines
    })
}
