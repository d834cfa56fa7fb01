//! The value that says which host each rank is on.
//!
//! In `(vector,(0,2,4),2,[(0,2,1)]x3)` a triple is a first host, a number of hosts, and ranks on each.
//! A lone number is one rank on that host, and `[...]xN` repeats its blocks. A job with more ranks than
//! that repeats the whole pattern.

pub const KEY: &str = "PMI_process_mapping";
const DEEPEST_REPETITION: usize = 16;

/// The host of each of `size` ranks, or `None` if `text` does not tell.
pub fn decode(text: &str, size: usize) -> Option<Vec<usize>> {
    let text: String = text.split_whitespace().collect();
    let mut rest = text.strip_prefix("(vector,")?;
    let pattern = blocks(&mut rest, size, DEEPEST_REPETITION)?;
    (rest.starts_with(')') && !pattern.is_empty()).then(|| repeated(&pattern, size))
}

/// Reads blocks with commas between them, and keeps their first `size` ranks.
fn blocks(rest: &mut &str, size: usize, depth: usize) -> Option<Vec<usize>> {
    let mut pattern = Vec::new();
    loop {
        let room = size - pattern.len();
        if skip(rest, "[").is_some() {
            let inner = blocks(rest, room, depth.checked_sub(1)?)?;
            skip(rest, "]x")?;
            pattern.extend(repeated(&inner, inner.len().saturating_mul(number(rest)?).min(room)));
        } else if skip(rest, "(").is_some() {
            let mut field = |end| number(rest).filter(|_| skip(rest, end).is_some());
            let (first, hosts, ranks) = (field(",")?, field(",")?, field(")")?);
            let hosts = (first..first + hosts).take(room);
            pattern.extend(hosts.flat_map(|host| std::iter::repeat_n(host, ranks)).take(room));
        } else {
            pattern.extend([number(rest)?].into_iter().take(room));
        }
        if skip(rest, ",").is_none() {
            return Some(pattern);
        }
    }
}

fn repeated(pattern: &[usize], length: usize) -> Vec<usize> {
    pattern.iter().copied().cycle().take(length).collect()
}

fn skip(rest: &mut &str, start: &str) -> Option<()> {
    rest.strip_prefix(start).map(|after| *rest = after)
}

fn number(rest: &mut &str) -> Option<usize> {
    let digits;
    (digits, *rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    digits.parse::<u32>().ok().map(|number| number as usize)
}

/// `hosts` has the host of each rank, and they are numbered in the order of their first ranks.
pub fn encode(hosts: &[usize]) -> String {
    let repeats =
        |&period: &usize| hosts[period..].iter().zip(hosts).all(|(one, other)| one == other);
    let starts_over = |&period: &usize| hosts[period] != hosts[period - 1];
    let period = (1..hosts.len()).filter(starts_over).find(repeats).unwrap_or(hosts.len());
    let mut triples: Vec<(usize, usize, usize)> = Vec::new();
    for run in hosts[..period].chunk_by(|one, next| one == next) {
        match triples.last_mut() {
            Some((first, count, ranks)) if *first + *count == run[0] && *ranks == run.len() => {
                *count += 1;
            }
            _ => triples.push((run[0], 1, run.len())),
        }
    }
    let triples = triples.iter().map(|(first, count, ranks)| format!(",({first},{count},{ranks})"));
    format!("(vector{})", triples.collect::<String>())
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_hydra_is_read() {
        for (text, hosts) in [
            ("(vector,(0,1,2),1)", &[0, 0, 1][..]),
            ("(vector,[(0,2,1)]x2)", &[0, 1, 0, 1]),
            ("(vector,[(0,1,2),1]x2,0)", &[0, 0, 1, 0, 0, 1, 0]),
            ("(vector,2,[0,[1]x2]x2,[(2,2,1)]x2)", &[2, 0, 1, 1, 0, 1, 1, 2, 3, 2, 3]),
            (" (vector, (0, 2, 1)) ", &[0, 1, 0]),
            ("(vector,[[0]x4294967295]x4294967295)", &[0, 0]),
        ] {
            assert_eq!(decode(text, hosts.len()).as_deref(), Some(hosts), "{text}");
        }
        let deep = format!("(vector,{}", "[".repeat(100_000));
        for bad in ["", "(vector)", "(vector,[0])", "(vector,(0,1))", "(vector,(0,1,0))", &deep] {
            assert_eq!(decode(bad, 2), None);
        }
    }

    #[test]
    fn a_mapping_is_read_back_and_a_damaged_one_has_the_right_size_or_none() {
        assert_eq!(encode(&[0, 0, 1, 1, 2]), "(vector,(0,2,2),(2,1,1))");
        assert_eq!(encode(&[0, 1, 0, 1, 0]), "(vector,(0,2,1))");
        assert_eq!(decode("(vector,(0,4294967295,4294967295))", 2), Some(vec![0, 0]));
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let hosts: Vec<_> = (0..random.usize(1..12)).map(|_| random.usize(..3)).collect();
            let mut text = encode(&hosts).into_bytes();
            assert_eq!(decode(str::from_utf8(&text).unwrap(), hosts.len()).as_ref(), Some(&hosts));
            let at = random.usize(..text.len());
            text[at] = *random.choice(b"09(),-x[]").unwrap();
            assert!(decode(str::from_utf8(&text).unwrap(), 7).is_none_or(|hosts| hosts.len() == 7));
        }
    }
}
