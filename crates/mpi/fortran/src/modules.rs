//! The source of the modules `mpi` and `mpi_f08`.

use pmrt_bindings::function::{Direction, Parameter, functions};

use crate::procedure::{Procedure, Role, Section, procedures};
use crate::{COMPARISONS, Dialect, comparison_name, constants, handle_types};

pub fn source() -> String {
    let functions = functions();
    let procedures = procedures(&functions);
    include_str!("../templates/modules.f90.in")
        .replace("@HANDLE_TYPES@\n", &handles())
        .replace("@INTEGER_CONSTANTS@\n", &constants::declarations(Dialect::Integers))
        .replace("@TYPED_CONSTANTS@\n", &constants::declarations(Dialect::Types))
        .replace("@SECTIONS@", ".TRUE.")
        .replace("@CALLBACKS@\n", &callbacks())
        .replace("@INTEGER_INTERFACES@\n", &interfaces(&procedures, Dialect::Integers))
        .replace("@TYPED_INTERFACES@\n", &interfaces(&procedures, Dialect::Types))
}

fn handles() -> String {
    let mut out = String::new();
    for handle in handle_types() {
        put!(out, "  type, bind(C) :: {handle}\n    integer(c_int) :: MPI_VAL\n  end type");
        for (operator, _, comparison) in COMPARISONS {
            let name = comparison_name(comparison, handle);
            put!(out, "  interface operator({operator})");
            put!(out, "    elemental {LOGICAL} function {name}(a, b)\n      import :: {handle}");
            put!(out, "      type({handle}), intent(in) :: a, b\n    end function");
            put!(out, "  end interface\n  private :: {name}");
        }
    }
    out
}

/// A dummy argument: its type with its attributes, and its name with its bounds.
struct Dummy(String, String);

// `target` tells gfortran that MPI may keep the address, so that any later call may change the data.
const CHOICE: &str = "type(*), dimension(*), target";
const DESCRIPTOR: &str = "type(*), dimension(..), target";
const INTEGER: &str = "integer(4)";
const LOGICAL: &str = "logical(4)";
const ADDRESS: &str = "integer(MPI_ADDRESS_KIND)";
const POINTER: &str = "type(c_ptr)";

impl Dummy {
    fn name(&self) -> &str {
        self.1.split('(').next().unwrap_or_default()
    }
}

/// `label` is the name of a procedure that follows C's conventions.
fn body(name: &str, label: Option<&str>, result: Option<&str>, dummies: &[Dummy]) -> String {
    let unit = if result.is_some() { "function" } else { "subroutine" };
    let names: Vec<_> = dummies.iter().map(Dummy::name).collect();
    let lines: Vec<_> = names.chunks(4).map(|names| names.join(", ")).collect();
    let bind = label.map(|label| format!(" &\n        bind(C, name=\"{label}\")"));
    let (names, bind) = (lines.join(", &\n        "), bind.unwrap_or_default());
    let mut out = format!("    {unit} {name}({names}){bind}\n      import\n");
    for Dummy(declared, entity) in dummies {
        if declared == CHOICE {
            put!(out, "      !GCC$ ATTRIBUTES NO_ARG_CHECK :: {entity}");
        }
        put!(out, "      {declared} :: {entity}");
    }
    if let Some(result) = result {
        put!(out, "      {result} :: {name}");
    }
    format!("{out}    end {unit}\n")
}

/// The abstract interfaces of `mpi_f08`.
fn callbacks() -> String {
    let mut out = String::new();
    let mut add = |name: &str, groups: &[(&str, &str)]| {
        let dummies = groups.iter().flat_map(|&(declared, names)| {
            names.split(' ').map(move |name| Dummy(declared.into(), name.into()))
        });
        out += &body(&format!("MPI_{name}"), None, None, &dummies.collect::<Vec<_>>());
    };
    let (buffer, datatype) = ("type(c_ptr), value", ("type(MPI_Datatype)", "datatype"));
    let (state, ierror) = ((ADDRESS, "extra_state"), (INTEGER, "ierror"));
    for (twin, count) in [("", INTEGER), ("_c", "integer(MPI_COUNT_KIND)")] {
        add(
            &format!("User_function{twin}"),
            &[(buffer, "invec inoutvec"), (count, "len"), datatype],
        );
        let (user, file) = ((buffer, "userbuf"), (buffer, "filebuf"));
        let position = ("integer(MPI_OFFSET_KIND)", "position");
        add(
            &format!("Datarep_conversion_function{twin}"),
            &[user, datatype, (count, "count"), file, position, state, ierror],
        );
    }
    add("Datarep_extent_function", &[datatype, (ADDRESS, "extent"), state, ierror]);
    for (prefix, handle) in [("Comm", "Comm"), ("Type", "Datatype"), ("Win", "Win")] {
        let handle = format!("type(MPI_{handle})");
        let (object, keyval) = ((&*handle, "object"), (INTEGER, "keyval"));
        let values = (ADDRESS, "attribute_val_in attribute_val_out");
        add(
            &format!("{prefix}_copy_attr_function"),
            &[object, keyval, state, values, (LOGICAL, "flag"), ierror],
        );
        add(
            &format!("{prefix}_delete_attr_function"),
            &[object, keyval, (ADDRESS, "attribute_val"), state, ierror],
        );
    }
    for handle in ["Comm", "File", "Session", "Win"] {
        add(
            &format!("{handle}_errhandler_function"),
            &[(&format!("type(MPI_{handle})"), "object"), (INTEGER, "error_code")],
        );
    }
    add("Grequest_query_function", &[state, ("type(MPI_Status)", "status"), ierror]);
    add("Grequest_free_function", &[state, ierror]);
    add("Grequest_cancel_function", &[state, (LOGICAL, "complete"), ierror]);
    out
}

fn interfaces(procedures: &[Procedure], dialect: Dialect) -> String {
    let mut out = String::new();
    for procedure in procedures.iter().filter(|procedure| procedure.is_declared_in(dialect)) {
        let (generic, specific) = (procedure.generic_name(), procedure.specific_name(dialect));
        let result = procedure.variant.function.returns.map(|kind| number(kind.c_type(false)));
        for prefix in ["", "P"] {
            let declare = |suffix: &str, memory| {
                let name = format!("{prefix}{specific}{suffix}");
                let label = format!("{prefix}{}", procedure.descriptor_name(dialect));
                let label = procedure.takes_descriptors(dialect).then_some(&*label);
                body(&name, label, result, &dummies(procedure, dialect, memory))
            };
            let (label, bodies) = match (dialect, procedure.has(Role::Memory)) {
                (Dialect::Types, _) => (format!(" {prefix}{generic}"), declare("", POINTER)),
                (Dialect::Integers, true) => {
                    let both = declare("", ADDRESS) + &declare("_cptr", POINTER);
                    (format!(" {prefix}{generic}"), both)
                }
                // Unlike a generic, this takes an array's element for the rest of the array.
                (Dialect::Integers, false) => (String::new(), declare("", ADDRESS)),
            };
            put!(out, "  interface{label}\n{bodies}  end interface");
        }
    }
    out
}

fn dummies(procedure: &Procedure, dialect: Dialect, memory: &'static str) -> Vec<Dummy> {
    let (large, descriptors) = (procedure.variant.large, procedure.takes_descriptors(dialect));
    let declare = |(parameter, role)| match role {
        Role::Choice | Role::Text if descriptors => descriptor(procedure, parameter, role),
        _ => dummy(parameter, role, dialect, large, memory),
    };
    let mut list: Vec<_> = procedure.arguments().map(declare).collect();
    if procedure.has_ierror() {
        let optional = if dialect == Dialect::Types { ", optional" } else { "" };
        list.push(Dummy(format!("{INTEGER}{optional}, intent(out)"), "ierror".into()));
    }
    list
}

/// A text too is of any type here: before version 12, gfortran describes `character(*)` wrongly.
fn descriptor(procedure: &Procedure, parameter: &Parameter, role: Role) -> Dummy {
    let is_kept = role == Role::Choice && procedure.section(parameter) != Section::Copied;
    let is_read = parameter.direction == Direction::In && parameter.kind.name != "pointer";
    let asynchronous = if is_kept { ", asynchronous" } else { "" };
    let intent = if is_read { ", intent(in)" } else { "" };
    Dummy(format!("{DESCRIPTOR}{asynchronous}{intent}"), parameter.name.into())
}

fn number(c_type: &str) -> &'static str {
    match c_type {
        "MPI_Aint" => ADDRESS,
        "MPI_Count" => "integer(MPI_COUNT_KIND)",
        "MPI_Offset" => "integer(MPI_OFFSET_KIND)",
        "double" => "real(8)",
        _ => INTEGER,
    }
}

/// Results get no `intent(out)`: a call may leave one as it was, and the compiler must keep that.
fn dummy(parameter: &Parameter, role: Role, dialect: Dialect, large: bool, memory: &str) -> Dummy {
    let (c_type, typed) = (parameter.kind.c_type(large), dialect == Dialect::Types);
    let list = if parameter.array { "(*)" } else { "" };
    let role = if role == Role::Status { Role::StatusAs(dialect) } else { role };
    let (mut declared, bounds): (String, _) = match role {
        Role::Logical => (LOGICAL.into(), list),
        Role::Ranges => (INTEGER.into(), "(3, *)"),
        Role::Handle if typed => (format!("type({c_type})"), list),
        Role::StatusAs(Dialect::Types) => ("type(MPI_Status)".into(), list),
        Role::StatusAs(_) if parameter.array => (INTEGER.into(), "(MPI_STATUS_SIZE, *)"),
        Role::StatusAs(_) => (INTEGER.into(), "(MPI_STATUS_SIZE)"),
        Role::Detached if typed => (POINTER.into(), ""),
        Role::Choice | Role::Detached => (CHOICE.into(), ""),
        Role::Text => ("character(*)".into(), ""),
        Role::Spawned if parameter.kind.name == "argv" => ("character(*)".into(), "(*)"),
        Role::Spawned if !parameter.array => ("character(*)".into(), "(count, *)"),
        Role::Memory => (memory.into(), ""),
        Role::Cached { narrow: false } => (ADDRESS.into(), ""),
        Role::Callback(name) if typed => {
            let twin = if large && name != "Datarep_extent" { "_c" } else { "" };
            (format!("procedure(MPI_{name}_function{twin})"), "")
        }
        Role::Callback(_) => ("external".into(), ""),
        Role::Narrowed => (INTEGER.into(), list),
        _ => (number(c_type).into(), list),
    };
    // A generalized request's callbacks may change their extra state.
    let is_kept = matches!(role, Role::Choice | Role::Callback(_) | Role::Cached { .. });
    if parameter.direction == Direction::In && !is_kept {
        declared += ", intent(in)";
    }
    Dummy(declared, format!("{}{bounds}", parameter.name))
}
