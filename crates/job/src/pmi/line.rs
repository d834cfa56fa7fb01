//! One request or reply.

#[derive(Clone, Copy)]
pub(super) struct Line<'a>(pub &'a str);

impl<'a> Line<'a> {
    /// A `value` comes last and may hold blanks, so nothing after it is a key.
    pub fn get(self, key: &str) -> Option<&'a str> {
        let text = self.0.trim_end_matches('\n');
        let (words, value) = text.split_once(" value=").map_or((text, None), |(w, v)| (w, Some(v)));
        match key {
            "value" => value,
            _ => {
                words.split_ascii_whitespace().find_map(|w| w.strip_prefix(key)?.strip_prefix('='))
            }
        }
    }

    pub fn number<T: std::str::FromStr>(self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }
}
