//! The texts that are derived from the table.

/// Appends a formatted line to a `String`.
macro_rules! put {
    ($out:expr, $($text:tt)+) => {{
        $out.push_str(&format!($($text)+));
        $out.push('\n');
    }};
}

pub mod constants;
pub mod exports;
pub mod glue;
pub mod header;
pub mod library;
pub mod listing;
