//! "Did you mean": the known word nearest to a mistyped one.

use pmrt_base::settings;

/// The candidate with the fewest edits from `typed`, if it is near enough to be a slip of the hand.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let length = typed.chars().count();
    let distance = |candidate: &str| match length >= 3 && candidate.starts_with(&typed) {
        true => 1,
        false => strsim::osa_distance(&typed, candidate),
    };
    candidates
        .into_iter()
        .map(|candidate| (distance(candidate), candidate))
        .filter(|&(edits, _)| edits <= length.div_ceil(3) && edits < length)
        .min_by_key(|&(edits, _)| edits)
        .map(|(_, candidate)| candidate)
}

/// A remark for each variable that is nearly, but not quite, the name of a setting.
pub fn mistyped_settings() -> impl Iterator<Item = String> {
    const PREFIX: &str = "PMRT_";
    let stems: Vec<_> =
        settings::ALL.iter().map(|setting| setting.name[PREFIX.len()..].to_lowercase()).collect();
    std::env::vars_os().filter_map(move |(name, _)| {
        let name = name.to_str()?;
        let meant = closest(name.strip_prefix(PREFIX)?, stems.iter().map(String::as_str))?;
        let meant = format!("{PREFIX}{}", meant.to_uppercase());
        (meant != name).then(|| format!("{name} is no setting; did you mean {meant}?"))
    })
}

#[cfg(test)]
mod tests {
    use super::closest;

    #[test]
    fn slips_are_matched_and_strangers_are_not() {
        let known = ["np", "timeout", "tag-output", "oversubscribe"];
        assert_eq!(closest("timout", known), Some("timeout"));
        assert_eq!(closest("pn", known), Some("np"));
        assert_eq!(closest("oversub", known), Some("oversubscribe"));
        assert_eq!(closest("frobnicate", known), None);
        assert_eq!(closest("", known), None);
    }
}
