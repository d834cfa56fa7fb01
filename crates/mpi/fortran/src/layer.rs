//! The C source of the procedures in `libpmrt-fortran.so`. `layer/layer.h` has their helpers.
//!
//! `mpi_send_` calls `MPI_Send` and `pmpi_send_` calls `PMPI_Send`, so a tool that is written in C
//! sees a Fortran program's calls. A handle of `mpi_f08` is a structure of one integer, so both
//! dialects share nearly all functions.

use pmrt_bindings::function::{Direction, Parameter, functions};

use crate::procedure::{Procedure, Role, procedures};
use crate::{COMPARISONS, Dialect, comparison_name, handle_types};

pub fn source() -> String {
    let mut out = String::from("#include \"layer.h\"\n");
    for procedure in procedures(&functions()) {
        let dialects = [Dialect::Integers, Dialect::Types].into_iter();
        let dialects: Vec<_> = dialects.filter(|&dialect| procedure.is_in(dialect)).collect();
        let sharing = if procedure.has(Role::Detached) { 1 } else { dialects.len() };
        for dialects in dialects.chunks(sharing) {
            out.extend(["", "P"].map(|prefix| definition(&procedure, dialects, prefix)));
        }
    }
    for handle in handle_types() {
        for (_, operator, comparison) in COMPARISONS {
            let name = comparison_name(comparison, handle);
            put!(out, "int {name}_(int *a, int *b) {{ return *a {operator} *b; }}");
            put!(out, "SPELLINGS({name})");
        }
    }
    out
}

/// The parts of a function, to which each argument adds.
#[derive(Default)]
struct Wrapper {
    declared: Vec<String>,
    /// The lengths of strings, which follow all other arguments.
    hidden: Vec<String>,
    before: Vec<String>,
    passed: Vec<String>,
    after: Vec<String>,
}

fn definition(procedure: &Procedure, dialects: &[Dialect], prefix: &str) -> String {
    let mut wrapper = Wrapper::default();
    for (parameter, role) in procedure.parameters() {
        wrapper.add(procedure, parameter, role, dialects[0]);
    }
    let callee = wrapper.connect(procedure, prefix);
    let Wrapper { mut declared, hidden, mut before, passed, after } = wrapper;
    let (call, returns) = (format!("{callee}({})", passed.join(", ")), procedure.variant.function);
    let returns = returns.returns.map(|kind| kind.c_type(false));
    if procedure.has_ierror() {
        declared.push("int *ierror".into());
        before.push(format!("int code = {call};"));
        before.extend(after);
        before.push("if (ierror) *ierror = code;".into());
    } else {
        before.push(format!("{}{call};", if returns.is_some() { "return " } else { "" }));
    }
    declared.extend(hidden);
    let declared = if declared.is_empty() { "void".into() } else { declared.join(", ") };

    let name = |&dialect| format!("{prefix}{}", procedure.specific_name(dialect)).to_lowercase();
    let mut names: Vec<_> = dialects.iter().map(name).collect();
    if procedure.has(Role::Memory) && dialects[0] == Dialect::Integers {
        names.push(format!("{}_cptr", names[0]));
    }
    let (first, returns, body) = (&names[0], returns.unwrap_or("void"), before.join("\n    "));
    let mut out = format!("\n{returns} {first}_({declared})\n{{\n    {body}\n}}\n");
    put!(out, "SPELLINGS({first})");
    for other in &names[1..] {
        put!(out, "SYNONYM({other}, {first})");
    }
    out
}

impl Wrapper {
    fn add(&mut self, procedure: &Procedure, parameter: &Parameter, role: Role, dialect: Dialect) {
        let (name, c_type) = (parameter.name, parameter.kind.c_type(procedure.variant.large));
        let (reads, writes) =
            (parameter.direction != Direction::Out, parameter.direction != Direction::In);
        let (declared, passed) = match role {
            Role::Absent => return self.passed.push("0".into()),
            Role::Number | Role::Logical | Role::Handle if parameter.by_value() => {
                (c_type, format!("*{name}"))
            }
            Role::Number | Role::Logical | Role::Handle | Role::StatusAs(_) => {
                (c_type, name.into())
            }
            Role::Ranges | Role::Memory | Role::Callback(_) => ("void", name.into()),
            Role::Detached if dialect == Dialect::Types => ("void", name.into()),
            Role::Detached => ("UNUSED void", "&(void *){0}".into()),
            Role::Choice => ("void", format!("buffer_in_c({name})")),
            Role::Status => ("void", format!("status_in_c({name})")),
            Role::Weights => ("int", format!("weights_in_c({name})")),
            // No process is spawned: the C function only raises its error.
            Role::Spawned => ("UNUSED void", "0".into()),
            Role::File if !writes => ("int", format!("PMPI_File_f2c(*{name})")),
            Role::File => {
                let first = if reads { format!("*{name}") } else { "0".into() };
                self.before.push(format!("MPI_File c_{name} = PMPI_File_f2c({first});"));
                self.after.push(format!("*{name} = PMPI_File_c2f(c_{name});"));
                ("int", format!("&c_{name}"))
            }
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
                ("int", format!("&c_{name}"))
            }
            Role::Text => ("char", self.text(procedure, parameter)),
        };
        if role == Role::Room && writes {
            // It runs after the text is copied, whose condition reads the old value.
            self.after.push(format!("if ({}) *{name} = c_{name} - 1;", succeeded(procedure)));
        }
        self.declared.push(format!("{declared} *{name}"));
        self.passed.push(passed);
    }

    fn text(&mut self, procedure: &Procedure, parameter: &Parameter) -> String {
        let name = parameter.name;
        self.hidden.push(format!("size_t {name}_length"));
        if parameter.direction == Direction::In {
            // Leading blanks count in the name of an object and in the text of an error.
            let keeps =
                matches!(&*procedure.variant.function.body, "set_name" | "add_error_string");
            let convert = if keeps { "text_in_c" } else { "word_in_c" };
            self.before.push(format!("OWNED char *c_{name} = {convert}({name}, {name}_length);"));
        } else {
            let mut condition = succeeded(procedure).to_owned();
            let is_updated = |&(other, role): &(&Parameter, Role)| {
                role == Role::Room && other.direction == Direction::InOut
            };
            if let Some((room, _)) = procedure.parameters().find(is_updated) {
                condition += &format!(" && *{} > 0", room.name);
            }
            self.before.push(format!("char c_{name}[LONGEST_TEXT + 1];"));
            let copy = format!("text_in_fortran({name}, {name}_length, c_{name});");
            self.after.insert(0, format!("if ({condition}) {copy}"));
        }
        format!("c_{name}")
    }

    /// Tells the library what is Fortran's, in the calls where that matters. Gives the C function.
    fn connect(&mut self, procedure: &Procedure, prefix: &str) -> String {
        let (name, parameters) = (&procedure.variant.name, &procedure.variant.parameters);
        let narrow = procedure.has(Role::Cached { narrow: true });
        match &*procedure.variant.function.body {
            body @ ("get_attr" | "set_attr") => {
                let object = if narrow { "Comm" } else { name.split('_').nth(1).unwrap_or("") };
                self.passed.push(if narrow { "NARROW_VALUE" } else { "WIDE_VALUE" }.into());
                return format!("MPII_{object}_{body}");
            }
            body if body.ends_with("create_keyval") => {
                let (keyval, width) = (parameters[2].name, if narrow { "narrow" } else { "wide" });
                let proxies = format!("*{keyval}, copy_{width}, delete_{width}");
                self.after.push(format!("if (!code) MPII_Keyval_set_proxy({proxies});"));
            }
            "grequest_start" => {
                self.passed[3] = "extra_state".into();
                self.after.push("if (!code) MPII_Grequest_set_lang_f77(*request);".into());
            }
            "register_datarep" => {
                self.passed.truncate(1);
                self.passed.extend(parameters[1..].iter().map(|parameter| parameter.name.into()));
                self.passed.insert(0, format!("{prefix}{name}"));
                let twin = if procedure.variant.large { "_c" } else { "" };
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

/// The condition under which a call has given a text.
fn succeeded(procedure: &Procedure) -> &'static str {
    if procedure.has(Role::Logical) { "!code && *flag" } else { "!code" }
}
