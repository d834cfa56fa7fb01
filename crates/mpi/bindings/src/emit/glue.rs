//! For each built row, the one function that turns its arguments, as words, into its body's.
//!
//! The glue says what each argument is: its name, kind and shape. The types of the body's
//! parameters choose the conversions, and with them the checks.

use crate::bodies::Bodies;
use crate::camel_case;
use crate::function::{Direction, Function, Parameter, functions};

pub fn rust(bodies: &Bodies) -> String {
    let built = |function: &Function| Some(glue(function, &bodies.path(function)?));
    functions().iter().filter(|function| function.returns.is_none()).filter_map(built).collect()
}

/// The position of the parameter whose error handler a failure goes to.
pub(super) fn context(parameters: &[Parameter]) -> Option<usize> {
    parameters.iter().position(|p| p.kind.has_errhandler() && p.direction != Direction::Out)
}

pub(super) fn kind(parameter: &Parameter) -> String {
    format!("Kind::{}", camel_case(parameter.kind.name))
}

fn shape(parameter: &Parameter) -> &'static str {
    match (parameter.direction, parameter.array) {
        (Direction::In, true) => "List",
        (_, true) => "OutputList",
        _ if parameter.by_value() || parameter.kind.is_referenced() => "Value",
        (Direction::Out, _) => "Output",
        _ => "Update",
    }
}

fn is_data(parameters: &[Parameter]) -> bool {
    let scalars = parameters.iter().take(3).filter(|parameter| !parameter.array);
    scalars.map(|parameter| parameter.kind.name).eq(["buffer", "count", "datatype"])
}

/// Whether programs call it for each message. The others share one copy of each conversion.
fn is_frequent(function: &Function) -> bool {
    let has = |kind| function.parameters.iter().any(|parameter| parameter.kind.name == kind);
    let communicates = ["buffer", "request", "status", "win"].into_iter().any(has) && !has("file");
    function.hot || function.forms || communicates
}

fn glue(function: &Function, body: &str) -> String {
    let parameters = &function.parameters;
    let get = if is_frequent(function) { "get()?" } else { "get_out_of_line()?" };
    let arg = |index: usize| {
        let parameter = &parameters[index];
        let (shape, kind) = (shape(parameter), kind(parameter));
        format!("call.arg::<{shape}>({:?}, {kind}, w{index})", parameter.name)
    };
    let mut words: Vec<_> = (0..parameters.len()).map(|index| format!("w{index}")).collect();
    let mut arguments = vec!["call".to_owned()];
    let mut statements = String::new();

    // The context comes first: it receives the others' errors, and their ranks are ranks in it.
    let context = context(parameters);
    if let Some(index) = context {
        put!(statements, "    let context = {}.into_context().{get};", arg(index));
    }
    let mut index = 0;
    while index < parameters.len() {
        if is_data(&parameters[index..]) {
            let parts = [index, index + 1, index + 2].map(arg).join(", ");
            arguments.push(format!("Data::new({parts}).{get}"));
            index += 3;
        } else {
            let is_context = context == Some(index);
            arguments.push(if is_context { "context".to_owned() } else { arg(index) + "." + get });
            index += 1;
        }
    }
    if function.forms {
        words.extend(["form", "info", "request"].map(String::from));
        arguments.push("Form::new(call, form, info, request)?".to_owned());
    }
    format!(
        "{}pub fn {}(call: &Call, words: &[Word]) -> Result<()> {{\n    \
         let &[{}] = words else {{ wrong_arity() }};\n{statements}    {body}({})\n}}\n",
        if function.hot { "#[inline(always)]\n" } else { "" },
        function.name.to_lowercase(),
        words.join(", "),
        arguments.join(", "),
    )
}
