//! Quantities and places as people read them.

use std::fmt;

use crate::format::Place;

/// Without characters that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

fn three_digits(value: f64) -> String {
    let decimals = [99.95, 9.995].iter().filter(|&&bound| value.abs() < bound).count();
    format!("{value:.decimals$}")
}

pub fn seconds(time: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")];
    match units.iter().find(|(scale, _)| time.abs() >= scale * 0.9995) {
        Some((scale, unit)) => format!("{} {unit}", three_digits(time / scale)),
        None => "0 s".into(),
    }
}

pub fn bytes(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => {
            format!("{} {unit}", three_digits(bytes as f64 / (1u64 << shift) as f64))
        }
        None => format!("{bytes} B"),
    }
}

pub fn percent(share: f64) -> String {
    let decimals = usize::from(share < 0.0995);
    format!("{:.decimals$}%", 100.0 * share)
}

/// With commas between thousands.
pub fn number(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

/// `1 call`, `2 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// `heat.c:41 in exchange`, or as much of that as is known.
pub fn place(place: &Place) -> String {
    let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let at = match (&place.file, place.line, &place.object) {
        (Some(file), Some(line), _) => format!("{}:{line}", name(file)),
        (_, _, Some(object)) => format!("{}+{:#x}", name(object), place.address.unwrap_or(0)),
        _ => "an unknown place".to_owned(),
    };
    let function = place.function.as_ref().map(|function| format!(" in {function}"));
    printable(&(at + &function.unwrap_or_default()))
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&place(self))
    }
}

/// Indented columns. Those from `first_figure` on are aligned to the right.
pub fn columns(rows: &[Vec<String>], first_figure: usize) -> String {
    let cells = |column: usize| rows.iter().filter_map(move |row| row.get(column));
    let width = |column| cells(column).map(|cell| cell.chars().count()).max().unwrap_or(0);
    let cell = |(column, text): (usize, &String)| {
        let padding = " ".repeat(width(column) - text.chars().count());
        if column < first_figure {
            format!("  {text}{padding}")
        } else {
            format!("  {padding}{text}")
        }
    };
    let line = |row: &Vec<_>| row.iter().enumerate().map(cell).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}
