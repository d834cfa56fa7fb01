//! The DOT language, of which only nodes and edges matter: attributes, ports and directions are read
//! and ignored. Unlike Graphviz, it takes host names such as `node-1.lab` without quotes.

use std::collections::BTreeSet;

use super::{Cabling, Error, quote};

const DEEPEST_NESTING: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Token {
    Word(String),
    /// Never a keyword.
    Quoted(String),
    Edge,
    Mark(char),
    End,
}

impl Token {
    fn is(&self, keywords: &[&str]) -> bool {
        matches!(self, Token::Word(word) if keywords.iter().any(|k| word.eq_ignore_ascii_case(k)))
    }
}

struct Parser<'a> {
    rest: &'a str,
    line: usize,
    /// The next token, and the line where it starts.
    token: Token,
    token_line: usize,
}

/// Whether the text opens as a graph does. `graph a` alone is a link of a plain list.
pub(super) fn recognizes(text: &str) -> bool {
    let opens = |parser: Parser| parser.token.is(&["strict", "graph", "digraph"]);
    text.contains('{') && Parser::new(text).is_ok_and(opens)
}

pub(super) fn parse(text: &str, cabling: &mut Cabling) -> Result<(), Error> {
    let mut parser = Parser::new(text)?;
    parser.keyword(&["strict"])?;
    if !parser.keyword(&["graph", "digraph"])? {
        return Err(parser.expected("'graph'"));
    }
    parser.body(cabling, 0)?;
    parser.mark(';')?;
    match parser.token {
        Token::End => Ok(()),
        _ => Err(parser.expected("nothing after the graph")),
    }
}

/// The grammar.
impl Parser<'_> {
    /// An optional title and `{ ... }`. Returns the switches named inside.
    fn body(&mut self, cabling: &mut Cabling, depth: usize) -> Result<BTreeSet<String>, Error> {
        if matches!(self.token, Token::Word(_) | Token::Quoted(_)) {
            self.name()?;
        }
        let opened = self.token_line;
        if !self.mark('{')? {
            return Err(self.expected("'{'"));
        }
        if depth > DEEPEST_NESTING {
            return Err(Error::at(opened, "subgraphs are nested too deeply"));
        }
        let mut named = BTreeSet::new();
        while !self.mark('}')? {
            if self.token == Token::End {
                return Err(Error::at(opened, "this '{' is not closed"));
            }
            if !self.mark(';')? && !self.mark(',')? {
                named.extend(self.statement(cabling, depth)?);
                self.attributes()?;
            }
        }
        Ok(named)
    }

    fn statement(&mut self, cabling: &mut Cabling, depth: usize) -> Result<Vec<String>, Error> {
        if self.keyword(&["graph", "node", "edge"])? {
            return match self.token {
                Token::Mark('[') => Ok(Vec::new()),
                _ => Err(self.expected("'[' after a keyword (as a name it needs quotes)")),
            };
        }
        let mut from = self.ends(cabling, depth)?;
        let mut named = Vec::new();
        while self.token == Token::Edge {
            let line = self.token_line;
            self.advance()?;
            let to = self.ends(cabling, depth)?;
            for a in &from {
                to.iter().try_for_each(|b| cabling.link(line, a, b))?;
            }
            named.extend(std::mem::replace(&mut from, to));
        }
        named.extend(from);
        Ok(named)
    }

    /// One side of an edge: a subgraph or a list of nodes. A setting, `key = value`, gives none.
    fn ends(&mut self, cabling: &mut Cabling, depth: usize) -> Result<BTreeSet<String>, Error> {
        if self.keyword(&["subgraph"])? || self.token == Token::Mark('{') {
            return self.body(cabling, depth + 1);
        }
        let mut named = BTreeSet::new();
        loop {
            let (line, name) = (self.token_line, self.name()?);
            if self.mark('=')? {
                self.name()?;
                return Ok(named);
            }
            while self.mark(':')? {
                self.name()?;
            }
            cabling.switch(line, &name)?;
            named.insert(name);
            if !self.mark(',')? || !matches!(self.token, Token::Word(_) | Token::Quoted(_)) {
                return Ok(named);
            }
        }
    }

    fn attributes(&mut self) -> Result<(), Error> {
        while self.token == Token::Mark('[') {
            let opened = self.token_line;
            self.advance()?;
            while !self.mark(']')? {
                if matches!(self.advance()?, Token::End | Token::Edge | Token::Mark('[' | '}')) {
                    return Err(Error::at(opened, "this '[' is not closed"));
                }
            }
        }
        Ok(())
    }

    fn name(&mut self) -> Result<String, Error> {
        let mut name = String::new();
        loop {
            let (Token::Word(part) | Token::Quoted(part)) = &self.token else {
                return Err(self.expected("a name"));
            };
            name += part;
            self.advance()?;
            if !self.mark('+')? {
                return Ok(name);
            }
        }
    }

    fn mark(&mut self, mark: char) -> Result<bool, Error> {
        self.skip_if(self.token == Token::Mark(mark))
    }

    fn keyword(&mut self, keywords: &[&str]) -> Result<bool, Error> {
        self.skip_if(self.token.is(keywords))
    }

    fn skip_if(&mut self, found: bool) -> Result<bool, Error> {
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expected(&self, what: &str) -> Error {
        let found = match &self.token {
            Token::Word(text) | Token::Quoted(text) => quote(text),
            Token::Edge => "an edge".into(),
            Token::Mark(mark) => quote(&mark.to_string()),
            Token::End => "the end of the file".into(),
        };
        Error::at(self.token_line, format!("expected {what}, but found {found}"))
    }
}

/// The tokens.
impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Result<Parser<'a>, Error> {
        let mut parser = Parser { rest: text, line: 1, token: Token::End, token_line: 1 };
        parser.advance()?;
        Ok(parser)
    }

    /// Returns the token that it moves past.
    fn advance(&mut self) -> Result<Token, Error> {
        self.skip_remarks()?;
        self.token_line = self.line;
        let is_edge = |text: &str| text.starts_with("--") || text.starts_with("->");
        let in_word = |c: char| {
            c.is_ascii_alphanumeric() || "_.-".contains(c) || !c.is_ascii() && !c.is_whitespace()
        };
        let next = match self.rest.chars().next() {
            None => Token::End,
            Some('"') => self.string()?,
            Some('<') => self.html()?,
            Some(_) if is_edge(self.rest) => {
                self.take(2);
                Token::Edge
            }
            Some(first) if in_word(first) => {
                let ends = |&(at, c): &(usize, char)| !in_word(c) || is_edge(&self.rest[at..]);
                let end = self.rest.char_indices().find(ends).map_or(self.rest.len(), |(at, _)| at);
                Token::Word(self.take(end).into())
            }
            Some(mark) => {
                self.take(mark.len_utf8());
                Token::Mark(mark)
            }
        };
        Ok(std::mem::replace(&mut self.token, next))
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        self.line += taken.matches('\n').count();
        taken
    }

    fn skip_remarks(&mut self) -> Result<(), Error> {
        loop {
            self.take(self.rest.len() - self.rest.trim_start().len());
            if self.rest.starts_with('#') || self.rest.starts_with("//") {
                self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
            } else if let Some(inside) = self.rest.strip_prefix("/*") {
                let length = inside.find("*/").ok_or_else(|| self.unclosed("comment"))?;
                self.take(length + 4);
            } else {
                return Ok(());
            }
        }
    }

    fn string(&mut self) -> Result<Token, Error> {
        let mut escaped = false;
        let closes = |c: char| {
            let closes = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        };
        let length = self.rest[1..].find(closes).ok_or_else(|| self.unclosed("quote"))?;
        let inside = &self.take(length + 2)[1..length + 1];
        Ok(Token::Quoted(inside.replace("\\\n", "").replace("\\\"", "\"")))
    }

    fn html(&mut self) -> Result<Token, Error> {
        let mut open = 0;
        let closes = |c: char| {
            open += i64::from(c == '<') - i64::from(c == '>');
            open == 0
        };
        let end = self.rest.find(closes).ok_or_else(|| self.unclosed("'<'"))?;
        Ok(Token::Quoted(self.take(end + 1)[1..end].into()))
    }

    fn unclosed(&self, what: &str) -> Error {
        Error::at(self.line, format!("this {what} is not closed"))
    }
}
