//! The exported entry points. Each widens its arguments to words and enters the shared glue.
//!
//! `PMPI_X` serves MPICH's ABI and `MPI_X` jumps to it. The entry points of the other ABIs have
//! the prefix that their descriptor gives.

use super::glue::{context, kind};
use crate::bodies::Bodies;
use crate::function::{Direction, Form, Function, Variant, chapters};
use crate::kind::Kind;
use crate::{Face, camel_case};

pub fn rust(bodies: &Bodies) -> String {
    let mut out = String::new();
    // A module is the unit of incremental compilation.
    for (number, chapter) in chapters().iter().enumerate() {
        put!(out, "mod chapter{number} {{\nuse super::*;");
        for variant in chapter.functions.iter().flat_map(Function::variants) {
            let (name, body) = (&variant.name, bodies.path(variant.function));
            for face in Face::ALL.into_iter().filter(|&face| variant.function.is_in(face)) {
                out += &entry(&variant, &variant.symbol(face), face, body.as_deref());
                if face.descriptor().prefix.is_none() && variant.is_profiled() {
                    put!(out, "alias!({name}, P{name});");
                }
            }
        }
        put!(out, "}}");
    }
    out
}

fn rust_type(kind: &Kind, face: Face, large: bool) -> &'static str {
    match kind.name {
        "double" => "f64",
        _ if kind.is_wide(face, large) => "i64",
        _ => "i32",
    }
}

fn entry(variant: &Variant, symbol: &str, face: Face, body: Option<&str>) -> String {
    let (mut declared, mut words) = (Vec::new(), Vec::new());
    for (index, parameter) in variant.parameters.iter().enumerate() {
        let by_value = parameter.by_value();
        let rust = if by_value { rust_type(parameter.kind, face, variant.large) } else { "i64" };
        declared.push(format!("a{index}: {rust}"));
        words.push(format!("a{index}{}", if rust == "i32" { " as i64" } else { "" }));
    }
    let (returns, expression) = match variant.function.returns {
        None => ("i32", fallible(variant, face, body.is_some(), words)),
        Some(returns) => {
            let body = body.unwrap_or_else(|| panic!("{symbol} cannot fail, so it needs a body"));
            let rust = rust_type(returns, face, false);
            (rust, infallible(variant, returns, face, body, words) + " as " + rust)
        }
    };
    let declared = declared.join(", ");
    if variant.function.forms {
        // Reports find the function's name in that of any symbol which ends with it.
        let inner = format!("pmrt_sited_{symbol}");
        return format!(
            "sited!({symbol}, {inner});\n#[unsafe(no_mangle)]\n\
             unsafe extern \"C-unwind\" fn {inner}({declared}, site: f64) -> {returns} {{ {expression} }}\n"
        );
    }
    format!(
        "#[unsafe(no_mangle)]\nunsafe extern \"C-unwind\" fn {symbol}({declared}) -> {returns} {{ {expression} }}\n"
    )
}

/// The body of a function that cannot fail takes the face and plain words. One that converts
/// handles takes the handle's kind between them.
fn infallible(
    variant: &Variant,
    returns: &Kind,
    face: Face,
    body: &str,
    mut words: Vec<String>,
) -> String {
    let mut kinds = variant.parameters.iter().map(|parameter| parameter.kind).chain([returns]);
    if let Some(handle) = kinds.find(|kind| kind.is_handle()) {
        words.insert(0, format!("Kind::{}", camel_case(handle.name)));
    }
    words.insert(0, format!("Face::{face:?}"));
    format!("{body}({})", words.join(", "))
}

fn fallible(variant: &Variant, face: Face, built: bool, mut words: Vec<String>) -> String {
    let Variant { function, name, large, form, parameters } = variant;
    let anytime = function.anytime;
    let site = if function.forms { "site.to_bits() as usize" } else { "0" };
    let entry = format!(
        "{name:?}, Entry {{ face: Face::{face:?}, large: {large}, anytime: {anytime}, site: {site} }}"
    );
    if !built {
        return match context(parameters).filter(|&at| parameters[at].direction == Direction::In) {
            Some(at) => {
                format!("missing({entry}, Some(({}, {})))", kind(&parameters[at]), words[at])
            }
            None => format!("missing({entry}, None)"),
        };
    }
    for (index, parameter) in function.parameters.iter().enumerate() {
        if parameter.large_only && !large {
            words.insert(index, "0".to_owned());
        }
    }
    if function.forms {
        let own = function.parameters.len();
        let (tag, absent) = match form {
            Form::Blocking => ("BLOCKING", 2),
            Form::Nonblocking => ("NONBLOCKING", 1),
            Form::Persistent => ("PERSISTENT", 0),
        };
        let added = [format!("Form::{tag}")].into_iter().chain(vec!["0".to_owned(); absent]);
        words.splice(own..own, added);
    }
    let (words, glue) = (words.join(", "), format!("glue::{}", function.name.to_lowercase()));
    if function.hot && !large && *form == Form::Blocking {
        // A closure of its own gives this entry point a copy of the glue that knows the face.
        let always = "#[inline(always)]";
        format!(
            "enter_inline({always} move || ({entry}, [{words}]), {always} |c, w| {glue}(c, w), {glue})"
        )
    } else if words.is_empty() {
        // A tail call would take the function's name out of the stack, where reports look for it.
        format!("std::hint::black_box(enter({entry}, &[], {glue}))")
    } else {
        format!("enter({entry}, &[{words}], {glue})")
    }
}
