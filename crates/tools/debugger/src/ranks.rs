//! Sets of ranks, as the user writes and reads them: `0,2-3`.

use std::collections::BTreeSet;

use pmrt_job::ranks::RankSet;

pub type Ranks = BTreeSet<usize>;

/// Reads `all`, or ranks and ranges with commas or spaces between them, of a job of `size` ranks.
pub fn parse(text: &str, size: usize) -> Result<Ranks, String> {
    let rank = |word: &str, item: &str| match word.parse::<usize>() {
        Ok(rank) if rank < size => Ok(rank),
        Ok(rank) => Err(format!("there is no rank {rank} in a job of {size}")),
        Err(_) => Err(format!("'{item}' is not a rank or a range; write as in 0,2-3, or all")),
    };
    let mut ranks = Ranks::new();
    let items = text.split(|c: char| matches!(c, ',' | '[' | ']') || c.is_whitespace());
    for item in items.filter(|item| !item.is_empty()) {
        if matches!(item, "all" | "*") {
            ranks.extend(0..size);
            continue;
        }
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last) = (rank(first, item)?, rank(last, item)?);
        if first > last {
            return Err(format!("the range '{item}' runs backwards"));
        }
        ranks.extend(first..=last);
    }
    if ranks.is_empty() { Err("name at least one rank".into()) } else { Ok(ranks) }
}

pub fn show(ranks: &Ranks) -> String {
    folded(ranks).to_string()
}

/// `rank 3` or `ranks 1-255`.
pub fn name(ranks: &Ranks) -> String {
    folded(ranks).with_noun()
}

fn folded(ranks: &Ranks) -> RankSet {
    ranks.iter().map(|&rank| rank as u32).collect()
}
