//! Text files as people's editors save them.

/// UTF-8, or UTF-16 with a byte order mark. What is neither shows as replacement characters, which do
/// no harm in a comment. Characters that nobody can see are left out.
pub fn decode(bytes: &[u8]) -> String {
    let wide = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    let mut text = match bytes {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    // Byte order marks, also of files that were joined; zero-width spaces; DOS's end of file.
    text.retain(|c| !matches!(c, '\u{feff}' | '\u{200b}' | '\x1a'));
    text
}

/// Lines that end in LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}
