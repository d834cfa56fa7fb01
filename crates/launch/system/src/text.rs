//! Text files as people's editors save them.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Reads a file of this `kind`, unless it is longer than any such file can reasonably be.
pub fn read(path: &Path, kind: &str, mebibytes: u64) -> Result<String> {
    let (name, longest, mut bytes) = (path.display(), mebibytes << 20, Vec::new());
    std::fs::File::open(path)
        .and_then(|file| file.take(longest + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the {kind} {name}"))?;
    ensure!(
        bytes.len() as u64 <= longest,
        "{name} is longer than {mebibytes} MiB, too long for a {kind}"
    );
    Ok(decode(&bytes))
}

/// UTF-8, or UTF-16 with a byte order mark. What is neither shows as replacement characters, which do
/// no harm in a comment. Characters that nobody can see are left out.
pub fn decode(bytes: &[u8]) -> String {
    let mut text = encoding_rs::UTF_8.decode(bytes).0.into_owned();
    // Byte order marks of files that were joined; zero-width spaces; DOS's end of file.
    text.retain(|c| !matches!(c, '\u{feff}' | '\u{200b}' | '\x1a'));
    text
}

/// Lines that end in LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// The lines that hold more than blanks and a `#` comment, without those, and their numbers.
pub fn uncommented_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let bare = lines(text).map(|line| line.split('#').next().unwrap_or_default().trim());
    (1..).zip(bare).filter(|(_, line)| !line.is_empty())
}
