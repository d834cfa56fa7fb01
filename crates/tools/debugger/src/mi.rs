//! The lines of gdb's machine interface.
//!
//! Whatever is not a record is text: gdb's complaints at its start and the output of its shell come
//! down the same pipe.

/// gdb's own records nest less than ten deep.
const DEEPEST: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    /// `^`: the end of the command with this token.
    Result {
        token: Option<u64>,
        class: String,
        fields: Value,
    },
    /// `*`, `=` and `+`: something has happened.
    Event {
        class: String,
        fields: Value,
    },
    /// `~` and `@`: what gdb's own prompt would have shown.
    Console(String),
    /// `&`: warnings, and the text of errors once more.
    Log(String),
    Prompt,
    /// A line, without its end.
    Other(String),
}

/// Tuples and lists are alike here, since gdb puts named and nameless items in both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Text(String),
    Items(Vec<(String, Value)>),
}

static NOTHING: Value = Value::Items(Vec::new());

impl Value {
    /// The first item of this name, or an empty value.
    pub fn get(&self, name: &str) -> &Value {
        let Value::Items(items) = self else { return &NOTHING };
        items.iter().find(|(known, _)| known == name).map_or(&NOTHING, |(_, value)| value)
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Value::Text(text) => Some(text),
            Value::Items(_) => None,
        }
    }

    pub fn text_of(&self, name: &str) -> Option<&str> {
        self.get(name).text()
    }

    /// A decimal number, or a hexadecimal one behind `0x`.
    pub fn number_of(&self, name: &str) -> Option<u64> {
        let text = self.text_of(name)?;
        text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
    }

    pub fn items(&self) -> impl Iterator<Item = &Value> {
        let items = if let Value::Items(items) = self { &items[..] } else { &[] };
        items.iter().map(|(_, value)| value)
    }
}

impl Default for Value {
    fn default() -> Value {
        NOTHING.clone()
    }
}

pub fn parse(line: &[u8]) -> Record {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    if line.trim_ascii_end() == b"(gdb)" {
        return Record::Prompt;
    }
    let mut reader = Reader(line.trim_ascii_end());
    let record = reader.record().filter(|_| reader.0.is_empty());
    record.unwrap_or_else(|| Record::Other(String::from_utf8_lossy(line).into_owned()))
}

/// `text` as one argument of a command, whatever it holds.
pub fn quote(text: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        c if c.is_ascii_control() => format!("\\{:03o}", c as u8),
        c => c.into(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

/// The command that runs a line as gdb's own prompt would.
pub fn console(line: &str) -> String {
    format!("-interpreter-exec console {}", quote(line))
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn record(&mut self) -> Option<Record> {
        let token = self.run_of(|byte| byte.is_ascii_digit()).parse().ok();
        Some(match self.next()? {
            b'~' | b'@' if token.is_none() => Record::Console(self.string()?),
            b'&' if token.is_none() => Record::Log(self.string()?),
            mark @ (b'^' | b'*' | b'=' | b'+') => {
                let class = Some(self.name()).filter(|class| !class.is_empty())?;
                let mut fields = Vec::new();
                while self.skip(b',') {
                    fields.push(self.item(0)?);
                }
                let fields = Value::Items(fields);
                match mark {
                    b'^' => Record::Result { token, class, fields },
                    _ => Record::Event { class, fields },
                }
            }
            _ => return None,
        })
    }

    fn item(&mut self, depth: usize) -> Option<(String, Value)> {
        let name = self.name();
        if !name.is_empty() && !self.skip(b'=') {
            return None;
        }
        let end = match self.0.first()? {
            b'"' => return Some((name, Value::Text(self.string()?))),
            b'{' if depth < DEEPEST => b'}',
            b'[' if depth < DEEPEST => b']',
            _ => return None,
        };
        self.next();
        let mut items = Vec::new();
        while !self.skip(end) {
            if !items.is_empty() && !self.skip(b',') {
                return None;
            }
            items.push(self.item(depth + 1)?);
        }
        Some((name, Value::Items(items)))
    }

    fn string(&mut self) -> Option<String> {
        self.skip(b'"').then_some(())?;
        let mut bytes = Vec::new();
        loop {
            match self.next()? {
                b'"' => return Some(String::from_utf8_lossy(&bytes).into_owned()),
                b'\\' => bytes.push(self.escape()?),
                byte => bytes.push(byte),
            }
        }
    }

    fn escape(&mut self) -> Option<u8> {
        Some(match self.next()? {
            b'a' => 7,
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 11,
            b'f' => 12,
            b'r' => b'\r',
            b'e' => 27,
            first @ b'0'..=b'7' => {
                let mut byte = first - b'0';
                for _ in 0..2 {
                    let Some(digit @ b'0'..=b'7') = self.0.first().copied() else { break };
                    byte = byte << 3 | (digit - b'0');
                    self.next();
                }
                byte
            }
            byte => byte,
        })
    }

    fn name(&mut self) -> String {
        self.run_of(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')).into()
    }

    /// `belongs` holds only for ASCII.
    fn run_of(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        let (run, rest) = self.0.split_at(self.0.iter().take_while(|&&byte| belongs(byte)).count());
        self.0 = rest;
        str::from_utf8(run).unwrap_or_default()
    }

    fn skip(&mut self, byte: u8) -> bool {
        self.0.first() == Some(&byte) && self.next().is_some()
    }

    fn next(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }
}
