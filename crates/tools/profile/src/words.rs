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

/// A function's name without parameters and template arguments.
pub fn function(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    if name.starts_with('<') || !name.contains(['(', '<']) {
        return name;
    }
    let (path, operator) =
        name.split_once("operator").map_or((&*name, None), |(a, b)| (a, Some(b)));
    let mut depth = 0usize;
    let is_outside = |&c: &char| {
        let before = depth;
        depth = (depth + usize::from("(<[".contains(c))).saturating_sub(")>]".contains(c).into());
        before + depth == 0
    };
    let outside: String = path.chars().filter(is_outside).collect();
    // What is left may have a return type before it, and `const` after it.
    let plain = outside.trim_end_matches(" const").rsplit(' ').next().unwrap_or_default();
    let symbol = |rest: &str| match rest.starts_with("()") {
        true => "operator()".to_owned(),
        false => format!("operator{}", rest.split('(').next().unwrap_or_default()),
    };
    plain.to_owned() + &operator.filter(|_| depth == 0).map(symbol).unwrap_or_default()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// `heat.c:41 in exchange`, or as much of that as is known.
pub fn place(place: &Place) -> String {
    let function = place.function.as_deref().map(function);
    let at = match (&place.file, place.line, place.object.as_deref().map(file_name), place.address)
    {
        (Some(file), Some(line), ..) => format!("{}:{line}", file_name(file)),
        (.., Some(object), Some(address)) => format!("{object}+{address:#x}"),
        (.., Some(object), None) => {
            return printable(&function.map_or(object.into(), |name| format!("{name} ({object})")));
        }
        _ => "an unknown place".to_owned(),
    };
    let function = function.filter(|name| name != "<module>").map(|name| format!(" in {name}"));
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

#[cfg(test)]
mod tests {
    #[test]
    fn functions_lose_their_parameters() {
        for (name, plain) in [
            ("void fem::assemble<double, std::pair<int, int> >(int, char*) const", "fem::assemble"),
            ("(anonymous namespace)::Grid<3>::operator()(int)", "Grid::operator()"),
            ("Vec::operator<<(int)", "Vec::operator<<"),
            ("the main program", "the main program"),
            ("<module>", "<module>"),
        ] {
            assert_eq!(super::function(name), plain);
        }
    }
}
