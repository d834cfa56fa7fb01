//! The value that says which host each rank is on.
//!
//! In `(vector,(0,2,4),(2,1,1))` a triple is a first host, a number of hosts, and ranks on each. A
//! job with more ranks than that repeats the pattern.

pub const KEY: &str = "PMI_process_mapping";

/// The host of each of `size` ranks, or `None` if `text` does not tell.
pub fn decode(text: &str, size: usize) -> Option<Vec<usize>> {
    let mut pattern = Vec::new();
    for triple in text.trim().strip_prefix("(vector,(")?.strip_suffix("))")?.split("),(") {
        let numbers: Option<Vec<u32>> = triple.split(',').map(|word| word.parse().ok()).collect();
        let [first, hosts, ranks @ (1..)] = numbers?[..] else { return None };
        let hosts = (0..hosts as usize).map(|nth| first as usize + nth);
        let more = hosts.flat_map(|host| std::iter::repeat_n(host, ranks as usize));
        pattern.extend(more.take(size - pattern.len()));
    }
    (!pattern.is_empty()).then(|| pattern.iter().copied().cycle().take(size).collect())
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
            text[at] = *random.choice(b"09(),-x").unwrap();
            assert!(decode(str::from_utf8(&text).unwrap(), 7).is_none_or(|hosts| hosts.len() == 7));
        }
    }
}
