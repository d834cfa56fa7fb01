//! Reads lists of hosts: the value of `-H`, and host files in the dialects of Hydra and Open MPI.
//!
//! A name that passes here cannot be taken for a flag or for shell syntax by whatever starts its host.

use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pmrt_job::block::MAX_RANKS;

use crate::placement::Placement;
use pmrt_system::{suggest, text};

const LONGEST_NAME: usize = 253;
pub(super) const LONGEST_FILE_IN_MIB: u64 = 64;
const KEYS: [&str; 4] = ["slots", "max_slots", "user", "binding"];
/// They tell other launchers what pmrt finds out by itself.
const IGNORED_KEYS: [&str; 4] = ["ifhn", "sockets", "cores", "boards"];

/// One mention of a host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub user: Option<String>,
    pub slots: Option<usize>,
    pub max_slots: Option<usize>,
    /// A value of `--bind-to` for this host.
    pub binding: Option<String>,
}

/// Reads `a,b:4,[::1]:2`.
pub fn parse_flag(text: &str) -> Result<Vec<Entry>> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    let entries = words.map(parse_host).collect::<Result<Vec<_>>>()?;
    ensure!(!entries.is_empty(), "the list names no host");
    Ok(entries)
}

/// Reads `n[1-4],m`, where each host has no stated slots.
pub fn parse_ranges(text: &str) -> Result<Vec<Entry>> {
    let names = super::slurm::expand(text)?;
    Ok(names.into_iter().map(|name| Entry { name, ..Entry::default() }).collect())
}

pub fn read_file(path: &Path) -> Result<Vec<Entry>> {
    let entries = read_default_file(path)?;
    ensure!(!entries.is_empty(), "{} names no host", path.display());
    Ok(entries)
}

/// Open MPI installs one that holds only comments.
pub fn read_default_file(path: &Path) -> Result<Vec<Entry>> {
    parse_file(&text::read(path, "host file", LONGEST_FILE_IN_MIB)?, &path.display().to_string())
}

fn parse_file(text: &str, file: &str) -> Result<Vec<Entry>> {
    let read = |(number, line)| parse_line(line).with_context(|| format!("{file}:{number}"));
    text::uncommented_lines(text).map(read).collect()
}

fn parse_line(line: &str) -> Result<Entry> {
    let mut words = words_of(line).into_iter();
    let mut entry = parse_host(&words.next().unwrap_or_default())?;
    for word in words {
        let (key, value) = match word.split_once('=') {
            Some((key, value)) => (key.to_lowercase().replace('-', "_"), value),
            // Batch systems write `host 4`.
            None if word.bytes().all(|byte| byte.is_ascii_digit()) => ("slots".into(), &word[..]),
            None => bail!("'{}' is not like slots=4; a line names one host", word.escape_debug()),
        };
        let count = match &key[..] {
            "slots" | "slot" | "cpu" | "cpus" | "count" => &mut entry.slots,
            "max_slots" | "maxslots" | "slots_max" | "max_cpu" | "max_count" => {
                &mut entry.max_slots
            }
            "user" | "username" => {
                entry.user = Some(user_name(value)?);
                continue;
            }
            "binding" => {
                Placement::default().bind_to(value).context("binding")?;
                entry.binding = Some(value.into());
                continue;
            }
            key if IGNORED_KEYS.contains(&key) => continue,
            key => match suggest::closest(key, KEYS) {
                Some(meant) => {
                    bail!("unknown key '{}'; did you mean '{meant}'?", key.escape_debug())
                }
                None => bail!(
                    "'{}' is not one of slots, max_slots, user and binding",
                    key.escape_debug()
                ),
            },
        };
        ensure!(count.replace(slots(value)?).is_none(), "{key} is given twice");
    }
    if let (Some(slots), Some(most)) = (entry.slots, entry.max_slots) {
        ensure!(slots <= most, "slots={slots} is more than max_slots={most}");
    }
    Ok(entry)
}

/// Splits at blanks, except those around `=` and around the colon of `host : 4`.
fn words_of(line: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for word in line.split_whitespace() {
        match words.last_mut() {
            Some(last)
                if word.starts_with(['=', ':'])
                    || last.ends_with('=')
                    || last.ends_with(':') && !last.ends_with("::") =>
            {
                last.push_str(word)
            }
            _ => words.push(word.to_owned()),
        }
    }
    words
}

/// Reads `[USER@]HOST[:SLOTS]`.
pub(super) fn parse_host(word: &str) -> Result<Entry> {
    let (user, rest) = match word.rsplit_once('@') {
        Some((user, rest)) => (Some(user_name(user)?), rest),
        None => (None, word),
    };
    let (name, count) = match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, "")) => (address, None),
        Some((address, after)) if after.starts_with(':') => (address, Some(&after[1..])),
        _ if rest.matches(':').count() > 1 => (rest, None),
        _ => rest.split_once(':').map_or((rest, None), |(name, count)| (name, Some(count))),
    };
    let slots = count.map(slots).transpose()?;
    Ok(Entry { name: host_name(name)?, user, slots, ..Entry::default() })
}

pub fn host_name(text: &str) -> Result<String> {
    let shown = text.escape_debug();
    if text.contains(':') {
        let address: Ipv6Addr = text.parse().ok().with_context(|| {
            format!(
                "'{shown}' is neither HOST:SLOTS nor an IPv6 address, which takes [ADDRESS]:SLOTS"
            )
        })?;
        return Ok(address.to_string());
    }
    let name = text.strip_suffix('.').unwrap_or(text);
    ensure!(!name.is_empty(), "a host has no name");
    let is_label = |label: &str| is_plain(label, "-_");
    ensure!(
        name.len() <= LONGEST_NAME && name.split('.').all(is_label),
        "'{shown}' is not a host name"
    );
    let numeric = name.contains('.') && name.chars().all(|c| c == '.' || c.is_ascii_digit());
    ensure!(!numeric || name.parse::<IpAddr>().is_ok(), "'{shown}' is not an IPv4 address");
    Ok(name.to_owned())
}

fn user_name(text: &str) -> Result<String> {
    ensure!(is_plain(text, "-_.@"), "'{}' is not a user name", text.escape_debug());
    Ok(text.to_owned())
}

fn is_plain(word: &str, punctuation: &str) -> bool {
    !word.is_empty()
        && !word.starts_with('-')
        && word.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// Zero keeps a host out of the job.
pub(super) fn slots(text: &str) -> Result<usize> {
    let number = text.parse().ok().filter(|&number| number <= MAX_RANKS);
    number.with_context(|| {
        format!("'{}' is not a number of slots from 0 to {MAX_RANKS}", text.escape_debug())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(entries: Result<Vec<Entry>>) -> String {
        let part = |prefix, count: Option<usize>| count.map(|count| format!("{prefix}{count}"));
        let shown = |entry: &Entry| {
            let user = entry.user.as_ref().map(|user| format!("{user}@"));
            let parts = [
                user,
                Some(entry.name.clone()),
                part("*", entry.slots),
                part("<", entry.max_slots),
            ];
            parts.into_iter().flatten().collect::<String>()
        };
        match entries {
            Ok(entries) => entries.iter().map(shown).collect::<Vec<_>>().join(" "),
            Err(error) => format!("{error:#}"),
        }
    }

    fn file(text: &str) -> String {
        summary(parse_file(&text::decode(text.as_bytes()), "f"))
    }

    #[test]
    fn both_dialects_are_read_as_people_save_them() {
        let text = "\u{feff}# cluster\r\n\r\nA:4 ifhn=x # first\r\n\tb.Example.org.\tSLOTS = 2  max-slots=8\r\
                    c : 3\nme@10.0.0.1 4\n[fd00::1]:2\nFD00:0::2 slots=1 user=you\nfd00:: 2\n\u{a0}A\n\x1a";
        let expected = "A*4 b.Example.org*2<8 c*3 me@10.0.0.1*4 fd00::1*2 you@fd00::2*1 fd00::*2 A";
        assert_eq!(file(text), expected);
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(summary(parse_file(&text::decode(&wide), "f")), expected);
        assert_eq!(summary(parse_flag("a, b:2,[::1]:3,")), "a b*2 ::1*3");
    }

    #[test]
    fn an_error_names_file_line_and_cause() {
        assert_eq!(file("a\r\n\r\nb:x"), "f:3: 'x' is not a number of slots from 0 to 4096");
        assert_eq!(file("a slost=2"), "f:1: unknown key 'slost'; did you mean 'slots'?");
        assert_eq!(file("a:2 slots=3"), "f:1: slots is given twice");
        assert_eq!(file("a slots=3 max_slots=2"), "f:1: slots=3 is more than max_slots=2");
        assert_eq!(file("a b"), "f:1: 'b' is not like slots=4; a line names one host");
        assert_eq!(file("-oProxyCommand"), "f:1: '-oProxyCommand' is not a host name");
        assert_eq!(file("a;reboot"), "f:1: 'a;reboot' is not a host name");
        assert_eq!(file("10.0.0.256"), "f:1: '10.0.0.256' is not an IPv4 address");
        assert_eq!(file("a binding=user:x"), "f:1: binding: 'x' is not a list of CPUs");
    }

    #[test]
    fn random_files_give_harmless_names_or_an_error() {
        let pieces = [
            "a",
            "B7",
            ".",
            ":",
            "::",
            "[",
            "]",
            "@",
            "-",
            " ",
            "\t",
            "\n",
            "\r",
            "#",
            "=",
            "slots",
            "max_slots",
            "user",
            "4",
            "0",
            "99999999999999999999",
            "$(",
            "é",
            "\u{feff}",
        ];
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(5), 0);
        for _ in 0..50_000 {
            let mut bytes = Vec::new();
            for _ in 0..random.usize(1..9) {
                match random.u8(..30) {
                    0 => bytes.push(random.u8(..)),
                    _ => bytes.extend(pieces[random.usize(..pieces.len())].bytes()),
                }
            }
            for entry in parse_file(&text::decode(&bytes), "f").unwrap_or_default() {
                accepted += 1;
                for word in entry.user.iter().chain([&entry.name]) {
                    assert!(is_plain(word, "-_.:@"), "{word:?} from {bytes:?}");
                }
            }
        }
        assert!(accepted > 1000, "{accepted}");
    }
}
