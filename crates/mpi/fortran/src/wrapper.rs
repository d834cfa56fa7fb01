//! The C function behind one Fortran procedure. The headers in `layer/` have its helpers.

use pmrt_bindings::Face;
use pmrt_bindings::function::{Direction, Form, Parameter};
use pmrt_bindings::kind::Kind;

use crate::Dialect;
use crate::procedure::{Procedure, Role, Section};

/// How buffers and texts arrive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    Addresses(Dialect),
    Descriptors,
}

/// The parts of a function, to which each argument adds.
pub struct Wrapper<'a> {
    procedure: &'a Procedure<'a>,
    face: Face,
    convention: Convention,
    declared: Vec<String>,
    /// The lengths of strings, which follow all other arguments.
    hidden: Vec<String>,
    before: Vec<String>,
    passed: Vec<String>,
    after: Vec<String>,
}

impl<'a> Wrapper<'a> {
    pub fn new(procedure: &'a Procedure, face: Face, convention: Convention) -> Wrapper<'a> {
        let [declared, hidden, before, passed, after] = Default::default();
        let mut wrapper =
            Wrapper { procedure, face, convention, declared, hidden, before, passed, after };
        procedure.parameters().for_each(|(parameter, role)| wrapper.add(parameter, role));
        wrapper
    }

    /// The definition under all these names, each with any number of underscores.
    pub fn procedure(self, prefix: &str, names: &[String]) -> String {
        let first = &names[0];
        let mut out = self.function(prefix, &format!("{first}_"));
        put!(out, "SPELLINGS({first})");
        for other in &names[1..] {
            put!(out, "SYNONYM({other}, {first})");
        }
        out
    }

    /// The definition under one name. It calls the C function that has `prefix` before `MPI_`.
    pub fn function(mut self, prefix: &str, name: &str) -> String {
        let refusal = (self.convention == Convention::Descriptors).then(|| self.add_sections());
        let callee = self.connect(prefix);
        let Wrapper { procedure, mut declared, hidden, mut before, passed, after, .. } = self;
        let call = format!("{}{callee}({})", refusal.unwrap_or_default(), passed.join(", "));
        let returns = procedure.variant.function.returns.map(|kind| kind.c_type(false));
        if procedure.has_ierror() {
            declared.push("int *ierror".into());
            before.push(format!("int code = {call};"));
            if procedure.variant.function.forms {
                before.push("NOTE_CALLER(code);".into());
            }
            before.extend(after);
            before.push("if (ierror) *ierror = code;".into());
        } else {
            before.push(format!("{}{call};", if returns.is_some() { "return " } else { "" }));
        }
        declared.extend(hidden);
        let declared = if declared.is_empty() { "void".into() } else { declared.join(", ") };
        let (returns, body) = (returns.unwrap_or("void"), before.join("\n    "));
        format!("\n{returns} {name}({declared})\n{{\n    {body}\n}}\n")
    }

    fn add(&mut self, parameter: &Parameter, role: Role) {
        let (name, c_type) = (parameter.name, parameter.kind.c_type(self.procedure.variant.large));
        let writes = parameter.direction != Direction::In;
        let descriptors = self.convention == Convention::Descriptors;
        if let Convention::Addresses(dialect) = self.convention
            && name == "info"
            && self.procedure.lacks_info(self.face, dialect)
        {
            return self.passed.push("MPI_INFO_NULL".into());
        }
        let (declared, passed) = match role {
            Role::Absent => return self.passed.push("0".into()),
            Role::Handle if parameter.kind.is_wide(self.face, false) => {
                ("int", self.converted_handle(parameter))
            }
            Role::Number | Role::Logical | Role::Handle if parameter.by_value() => {
                (c_type, format!("*{name}"))
            }
            Role::Number | Role::Logical | Role::Handle | Role::StatusAs(_) => {
                (c_type, name.into())
            }
            Role::Ranges | Role::Memory | Role::Callback(_) => ("void", name.into()),
            Role::Detached if self.convention == Convention::Addresses(Dialect::Integers) => {
                ("UNUSED void", "&(void *){0}".into())
            }
            Role::Detached => ("void", name.into()),
            Role::Choice if descriptors => ("const struct descriptor", format!("c_{name}")),
            Role::Choice => ("void", format!("buffer_in_c({name})")),
            Role::Status => ("void", format!("status_in_c({name})")),
            Role::Weights => ("int", format!("weights_in_c({name})")),
            Role::Spawned if parameter.array => ("int", format!("errcodes_in_c({name})")),
            Role::Spawned => ("char", self.words(name)),
            Role::Narrowed if parameter.array => {
                self.before.push(format!("OWNED MPI_Aint *c_{name} = widened({name}, *count);"));
                ("int", format!("c_{name}"))
            }
            Role::Narrowed if !writes => ("int", format!("*{name}")),
            Role::Narrowed | Role::Cached { .. } if writes => {
                let is_attribute = role != Role::Narrowed;
                let found = if is_attribute { " && *flag" } else { "" };
                self.before.push(format!("MPI_Aint c_{name} = 0;"));
                self.after.push(format!("if (!code{found}) *{name} = c_{name};"));
                (integer_type(role), format!("&c_{name}"))
            }
            Role::Narrowed | Role::Cached { .. } => {
                (integer_type(role), format!("(void *)(MPI_Aint)*{name}"))
            }
            Role::Index => {
                let (counter, count) = match parameter.array {
                    true => ("outcount", "*outcount"),
                    false => (name, "1"),
                };
                self.before.push(format!("*{counter} = MPI_UNDEFINED;"));
                self.after.push(format!("count_from_one({name}, {count});"));
                ("int", name.into())
            }
            Role::Room if !writes => ("int", format!("room_within(*{name})")),
            Role::Room => {
                self.before.push(format!("int c_{name} = room_with_terminator(*{name});"));
                // It runs after the text is copied, whose condition reads the old value.
                self.after.push(format!("if ({}) *{name} = c_{name} - 1;", self.succeeded()));
                ("int", format!("&c_{name}"))
            }
            Role::Text if descriptors => {
                let word = format!("word_in_c({name}->base, {name}->element_size)");
                self.before.push(format!("OWNED char *c_{name} = {word};"));
                ("const struct descriptor", format!("c_{name}"))
            }
            Role::Text => ("char", self.text(parameter)),
        };
        self.declared.push(format!("{declared} *{name}"));
        self.passed.push(passed);
    }

    /// A handle that is a pointer in C. One that the call does not write stays as it is.
    fn converted_handle(&mut self, parameter: &Parameter) -> String {
        let (name, c_type) = (parameter.name, parameter.kind.c_type(false));
        let object = object_name(parameter.kind);
        let (f2c, c2f) = (format!("PMPI_{object}_f2c"), format!("PMPI_{object}_c2f"));
        let reads = parameter.direction != Direction::Out;
        if parameter.array {
            let (from, length) = (if reads { name } else { "NULL" }, self.length_of(name));
            self.before.push(format!("HANDLES c_{name};"));
            self.before.push(format!("{object}_array_in_c(&c_{name}, {from}, {length});"));
            if parameter.direction != Direction::In {
                self.after.push(format!("{object}_array_in_fortran({name}, &c_{name});"));
            }
            return format!("c_{name}.all");
        }
        if parameter.direction == Direction::In {
            return format!("{f2c}(*{name})");
        }
        let (first, is_new) = match reads {
            // It may be a constant, as in `MPI_Wait(MPI_REQUEST_NULL, ...)`.
            true => (format!("{f2c}(*{name})"), format!("c_{name} != given_{name}")),
            // On MPICH a failed `MPI_File_open` gives `MPI_FILE_NULL`, which is a null pointer.
            false if self.face == Face::Mpich => ("NULL".into(), "true".into()),
            false => ("NULL".into(), format!("c_{name}")),
        };
        let given = if reads { format!(", given_{name} = c_{name}") } else { String::new() };
        self.before.push(format!("{c_type} c_{name} = {first}{given};"));
        self.after.push(format!("if ({is_new}) *{name} = {c2f}(c_{name});"));
        format!("&c_{name}")
    }

    /// How many handles an array has.
    fn length_of(&self, array: &str) -> &'static str {
        let variant = &self.procedure.variant;
        match (array, variant.function.name.contains("Neighbor")) {
            ("sendtypes", true) => "destinations_of(*comm)",
            ("recvtypes", true) => "sources_of(*comm)",
            ("sendtypes", _) => "buffer_in_c(sendbuf) == MPI_IN_PLACE ? 0 : peers_of(*comm)",
            ("recvtypes", _) => "peers_of(*comm)",
            ("array_of_datatypes", _) => "*max_datatypes",
            ("array_of_info", _) => "is_root(*root, *comm) ? *count : 0",
            _ if variant.parameters[0].name == "incount" => "*incount",
            _ => "*count",
        }
    }

    /// The commands or the arguments of programs to spawn. Only the root's can be read.
    fn words(&mut self, name: &str) -> String {
        let (variable, converted) = match name {
            "argv" => ("OWNED char **", format!("arguments_in_c({name}, {name}_length)")),
            "array_of_argv" => {
                ("LISTS char ***", format!("lists_in_c({name}, {name}_length, *count)"))
            }
            _ => ("OWNED char **", format!("commands_in_c({name}, {name}_length, *count)")),
        };
        self.hidden.push(format!("size_t {name}_length"));
        self.before
            .push(format!("{variable}c_{name} = is_root(*root, *comm) ? {converted} : NULL;"));
        format!("c_{name}")
    }

    fn text(&mut self, parameter: &Parameter) -> String {
        let name = parameter.name;
        self.hidden.push(format!("size_t {name}_length"));
        if parameter.direction == Direction::In {
            // Leading blanks count in the name of an object and in the text of an error.
            let body = &*self.procedure.variant.function.body;
            let keeps = matches!(body, "set_name" | "add_error_string");
            let convert = if keeps { "text_in_c" } else { "word_in_c" };
            self.before.push(format!("OWNED char *c_{name} = {convert}({name}, {name}_length);"));
        } else {
            let mut condition = self.succeeded().to_owned();
            let is_updated = |&(other, role): &(&Parameter, Role)| {
                role == Role::Room && other.direction == Direction::InOut
            };
            if let Some((room, _)) = self.procedure.parameters().find(is_updated) {
                condition += &format!(" && *{} > 0", room.name);
            }
            self.before.push(format!("char c_{name}[LONGEST_TEXT + 1];"));
            let copy = format!("text_in_fortran({name}, {name}_length, c_{name});");
            self.after.insert(0, format!("if ({condition}) {copy}"));
        }
        format!("c_{name}")
    }

    /// The condition under which the call has given a text.
    fn succeeded(&self) -> &'static str {
        if self.procedure.has(Role::Logical) { "!code && *flag" } else { "!code" }
    }

    /// Turns the descriptors into what C takes. Gives what goes before the call, to skip it if one
    /// cannot be.
    fn add_sections(&mut self) -> String {
        let (procedure, variant) = (self.procedure, &self.procedure.variant);
        let mut last = Section::Address;
        self.before.push(format!("struct sections sections = {{.call = \"{}\"}};", variant.name));
        for (at, (buffer, role)) in procedure.parameters().enumerate() {
            if role != Role::Choice {
                continue;
            }
            let (name, section) = (buffer.name, procedure.section(buffer));
            let access = match (buffer.direction, section) {
                (Direction::In, _) => "READ",
                (_, Section::Copied) => "WRITTEN",
                _ => "WRITTEN_LATER",
            };
            let step = match section {
                Section::Address => format!("void *c_{name} = buffer_in_c({name}->base);"),
                Section::Refused => format!("void *c_{name} = without_gaps(&sections, {name});"),
                Section::Copied | Section::Staged => {
                    format!("void *c_{name} = copied(&sections, {name}, {access});")
                }
                Section::Described | Section::Partitioned => {
                    let count = at + if section == Section::Described { 1 } else { 2 };
                    let partitions =
                        if section == Section::Described { "1" } else { "*partitions" };
                    let given = self.passed[count..count + 2].join(", ");
                    self.passed[at] = format!("c_{name}.address");
                    self.passed[count] = format!("c_{name}.count");
                    self.passed[count + 1] = format!("c_{name}.datatype");
                    format!(
                        "struct data c_{name} = described(&sections, {name}, {partitions}, {given});"
                    )
                }
            };
            self.before.push(step);
            last = section;
        }
        self.after.push(match (last, variant.form) {
            (Section::Staged, form) => {
                let persistent = form == Form::Persistent;
                format!("code = tie_to_request(&sections, code, *comm, request, {persistent});")
            }
            _ => "release_sections(&sections);".into(),
        });
        let raises = |(p, _): &(&Parameter, _)| p.kind.has_errhandler() && p.by_value();
        let (object, handle) = match variant.parameters.iter().zip(&self.passed).find(raises) {
            Some((parameter, passed)) => (object_name(parameter.kind), &**passed),
            None => ("Comm", "MPI_COMM_SELF"),
        };
        format!("sections.error ? RAISE({object}, {handle}, sections.error) : ")
    }

    /// Tells the library what is Fortran's, in the calls where that matters. Gives the C function.
    fn connect(&mut self, prefix: &str) -> String {
        let variant = &self.procedure.variant;
        let (name, parameters) = (&variant.name, &variant.parameters);
        let narrow = self.procedure.has(Role::Cached { narrow: true });
        let object = if narrow { "Comm" } else { name.split('_').nth(1).unwrap_or("") };
        let converts = self.face != Face::Mpich;
        match &*variant.function.body {
            body @ ("get_attr" | "set_attr") => {
                self.passed.push(if narrow { "NARROW_VALUE" } else { "WIDE_VALUE" }.into());
                return format!("MPII_{object}_{body}");
            }
            body if body.ends_with("create_keyval") => {
                let (keyval, kind) = (parameters[2].name, if narrow { "narrow" } else { object });
                self.after.push(format!("if (!code) {kind}_keyval_in_fortran(*{keyval});"));
            }
            body if converts && body.ends_with("create_errhandler") => {
                self.after.push("if (!code) MPII_Errhandler_set_fortran(c_errhandler);".into());
            }
            "op_create" if converts => {
                self.after.push("if (!code) MPII_Op_set_fortran(c_op);".into());
            }
            "grequest_start" => {
                self.passed[3] = "extra_state".into();
                let request = if converts { "c_request" } else { "*request" };
                self.after.push(format!("if (!code) MPII_Grequest_set_lang_f77({request});"));
            }
            "register_datarep" => {
                self.passed.truncate(1);
                self.passed.extend(parameters[1..].iter().map(|parameter| parameter.name.into()));
                self.passed.insert(0, format!("{prefix}{name}"));
                let twin = if variant.large { "_c" } else { "" };
                return format!("register_datarep{twin}");
            }
            _ => {}
        }
        format!("{prefix}{name}")
    }
}

fn integer_type(role: Role) -> &'static str {
    if role == (Role::Cached { narrow: false }) { "MPI_Aint" } else { "int" }
}

/// `Comm` and `Type`, as in the names of functions.
fn object_name(kind: &Kind) -> &'static str {
    if kind.name == "datatype" { "Type" } else { kind.c_type(false).trim_start_matches("MPI_") }
}
