//! The rows of `table/*.calls`: one file a chapter, whose first line is its title.
//!
//! ```text
//! Recv(buf:>buffer count datatype source tag:recv_tag comm >status) large hot
//! ```
//!
//! A parameter is `name:kind`, or the [kind](crate::kind) alone if that is also its name. Before
//! the kind, `>` marks what the function writes and `<>` what it reads and writes; after it, `[]`
//! marks an array. A leading `+` marks a parameter that only the large-count twin has.
//!
//! | After the parameters | Meaning |
//! |---|---|
//! | `-> kind` | It returns this rather than an error code, and cannot fail |
//! | `large` | It has a `_c` twin |
//! | `forms` | It is a collective with a non-blocking and a persistent form |
//! | `hot` | Its checks and its body are inlined into the entry points |
//! | `anytime` | It may be called while MPI is not initialized |
//! | `mpich`, `openmpi` | Only the ABIs that are named have it |
//! | `hidden` | It is exported, but not declared in `mpi.h` |
//! | `= body` | Its body has this name, rather than the function's own in lower case |

use crate::kind::Kind;
use crate::{Face, rows};

macro_rules! chapters {
    ($($name:literal)*) => { &[$(include_str!(concat!("../table/", $name, ".calls"))),*] };
}

const CHAPTERS: &[&str] = chapters! {
    "point_to_point" "partitioned" "datatypes" "collectives" "communicators" "caching" "topologies"
    "environment" "errors" "info" "dynamic" "one_sided" "io" "tools" "languages" "removed"
    "fault_tolerance" "extensions"
};

pub struct Chapter {
    pub title: &'static str,
    pub functions: Vec<Function>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
    InOut,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: &'static Kind,
    pub direction: Direction,
    pub array: bool,
    pub large_only: bool,
    /// For the kind `fn`, the middle of the type's name: `User` in `MPI_User_function`.
    pub callback: Option<&'static str>,
}

#[derive(Debug, Default)]
pub struct Function {
    /// With its prefix: `MPI_Recv`.
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    pub returns: Option<&'static Kind>,
    pub body: String,
    pub large: bool,
    pub forms: bool,
    pub hot: bool,
    pub anytime: bool,
    /// The ABIs that have it, if not all do.
    only: Vec<Face>,
    pub hidden: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

/// One C function. A row stands for up to six: three forms in two widths.
pub struct Variant<'a> {
    pub function: &'a Function,
    pub name: String,
    pub form: Form,
    pub large: bool,
    pub parameters: Vec<Parameter>,
}

/// Reads the table.
///
/// # Panics
/// On a malformed row, which it names.
pub fn chapters() -> Vec<Chapter> {
    let function = |row| Function::parse(row).unwrap_or_else(|| panic!("malformed row: {row}"));
    let chapter = |text: &&'static str| Chapter {
        title: text.lines().next().unwrap_or_default().trim_start_matches("# "),
        functions: rows(text).map(function).collect(),
    };
    CHAPTERS.iter().map(chapter).collect()
}

/// The functions of all chapters.
pub fn functions() -> Vec<Function> {
    chapters().into_iter().flat_map(|chapter| chapter.functions).collect()
}

impl Parameter {
    fn parse(text: &'static str) -> Option<Parameter> {
        let large_only = text.starts_with('+');
        let text = text.trim_start_matches('+');
        let (name, rest) = text.split_once(':').map_or((None, text), |(n, rest)| (Some(n), rest));
        let (direction, rest) = match (rest.strip_prefix("<>"), rest.strip_prefix('>')) {
            (Some(rest), _) => (Direction::InOut, rest),
            (_, Some(rest)) => (Direction::Out, rest),
            _ => (Direction::In, rest),
        };
        let array = rest.ends_with("[]");
        let rest = rest.trim_end_matches("[]");
        let callback = rest.strip_prefix("fn.");
        let kind = Kind::named(if callback.is_some() { "fn" } else { rest })?;
        let name = name.unwrap_or(kind.name);
        Some(Parameter { name, kind, direction, array, large_only, callback })
    }

    /// Whether the argument is the value itself, rather than its address.
    pub fn by_value(&self) -> bool {
        self.direction == Direction::In && !self.array && !self.kind.is_referenced()
    }

    /// The C declaration: `const int recvcounts[]`.
    pub fn declaration(&self, large: bool) -> String {
        let (name, c_type) = (self.name, self.kind.c_type(large));
        let qualifier = if self.direction == Direction::In { "const " } else { "" };
        if let Some(callback) = self.callback {
            let twin = large && matches!(callback, "User" | "Datarep_conversion");
            return format!("MPI_{callback}_function{} *{name}", if twin { "_c" } else { "" });
        }
        match self.kind.name {
            "range" => format!("int {name}[][3]"),
            // The standard declares an address that is returned as `void *`, to spare a cast.
            _ if c_type.ends_with('*') => format!("{c_type}{name}"),
            // Compilers warn when an array parameter is given one of the special addresses.
            "status" | "weight" => format!("{qualifier}{c_type} *{name}"),
            _ if self.array => format!("{qualifier}{c_type} {name}[]"),
            _ if self.by_value() => format!("{c_type} {name}"),
            _ => format!("{qualifier}{c_type} *{name}"),
        }
    }
}

impl Function {
    fn parse(row: &'static str) -> Option<Function> {
        let (name, rest) = row.split_once('(')?;
        let (parameters, marks) = rest.split_once(')')?;
        let name = if name.starts_with("MPI") { name.to_owned() } else { format!("MPI_{name}") };
        let mut function = Function {
            body: name.split_once('_')?.1.to_lowercase(),
            name,
            variadic: parameters.ends_with("..."),
            parameters: (parameters.trim_end_matches("...").split_whitespace())
                .map(Parameter::parse)
                .collect::<Option<_>>()?,
            ..Function::default()
        };
        let mut marks = marks.split_whitespace();
        while let Some(mark) = marks.next() {
            match mark {
                "->" => function.returns = Some(Kind::named(marks.next()?)?),
                "=" => function.body = marks.next()?.to_owned(),
                "large" => function.large = true,
                "forms" => function.forms = true,
                "hot" => function.hot = true,
                "anytime" => function.anytime = true,
                "hidden" => function.hidden = true,
                _ => function.only.push(Face::marked(mark)?),
            }
        }
        Some(function)
    }

    pub fn is_in(&self, face: Face) -> bool {
        self.only.is_empty() || self.only.contains(&face)
    }

    pub fn variants(&self) -> Vec<Variant<'_>> {
        let forms = [Form::Blocking, Form::Nonblocking, Form::Persistent];
        let forms = &forms[..if self.forms { 3 } else { 1 }];
        let widths = &[false, true][..if self.large { 2 } else { 1 }];
        (forms.iter())
            .flat_map(|&form| widths.iter().map(move |&large| self.variant(form, large)))
            .collect()
    }

    fn variant(&self, form: Form, large: bool) -> Variant<'_> {
        let (mut name, added): (_, &[_]) = match form {
            Form::Blocking => (self.name.clone(), &[]),
            Form::Nonblocking => (self.name.to_lowercase().replace("mpi_", "MPI_I"), &[">request"]),
            Form::Persistent => (format!("{}_init", self.name), &["info", ">request"]),
        };
        if large {
            name += "_c";
        }
        let own = self.parameters.iter().filter(|parameter| large || !parameter.large_only);
        let added = added.iter().copied().filter_map(Parameter::parse);
        Variant {
            function: self,
            name,
            form,
            large,
            parameters: own.cloned().chain(added).collect(),
        }
    }
}

impl Variant<'_> {
    pub fn c_return_type(&self) -> &'static str {
        self.function.returns.map_or("int", |kind| kind.c_type(false))
    }

    pub fn c_parameters(&self) -> Vec<String> {
        let mut list: Vec<_> = self.parameters.iter().map(|p| p.declaration(self.large)).collect();
        if self.function.variadic {
            list.push("...".to_owned());
        } else if list.is_empty() {
            list.push("void".to_owned());
        }
        list
    }

    /// Whether it has a `PMPI_` or `PMPIX_` twin. MPICH's internal names have none.
    pub fn is_profiled(&self) -> bool {
        self.name.starts_with("MPI_") || self.name.starts_with("MPIX_")
    }

    /// The name of its entry point in libpmrt.
    pub fn symbol(&self, face: Face) -> String {
        let own = if self.is_profiled() { "P" } else { "" };
        format!("{}{}", face.descriptor().prefix.unwrap_or(own), self.name)
    }
}
