//! Derives from the binding table which functions are intercepted, and what their arguments mean.

use std::path::PathBuf;
use std::{env, fs, io};

use pmrt_bindings::function::{self, Form, Variant};

/// Chapters whose functions may move data or wait for another process.
const CHAPTERS: [&str; 8] =
    ["Point", "Partitioned", "Collective", "Groups", "Process topo", "Dynamic", "One-sided", "I/O"];

/// The functions of those chapters that do neither, by parts of their names.
#[rustfmt::skip]
const LOCAL: &[&str] = &[
    "_attach", "_detach", "_get_", "Get_count", "Grequest_", "Status_", "_cancelled", "_Op_",
    "Reduce_local", "_Group_", "_compare", "Comm_group", "_rank", "Comm_remote", "Comm_size",
    "_test_inter", "_set_info", "_coords", "_map", "_shift", "Cart_get", "dim_get", "dims_get",
    "Dims_", "_neighbors", "Graph_get", "Topo_", "_port", "_name", "_shared_query", "_datarep",
];

/// Also parts of names.
const POLLS: [&str; 7] =
    ["_Test", "Win_test", "Iprobe", "Improbe", "Parrived", "Request_get_status", "Waitsome"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // Its thread and its signal handlers would outlive a dlclose.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    let (mut rows, mut entries) = (Vec::new(), String::new());
    for chapter in function::chapters() {
        for variant in chapter.functions.iter().flat_map(|function| function.variants()) {
            let Some(role) = role(chapter.title, &variant) else { continue };
            let (name, slot) = (&variant.name, 2 * rows.len());
            entries += &format!("entry!({name}, {slot});\nentry!(P{name}, {});\n", slot + 1);
            rows.push(row(chapter.title, &variant, role));
        }
    }
    let (count, rows) = (rows.len(), rows.join(",\n"));
    let table = format!(
        "pub const COUNT: usize = {count};\npub static FUNCTIONS: [Function; COUNT] = [\n{rows}];\n"
    );
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("entries.rs"), entries)?;
    fs::write(out.join("functions.rs"), table)
}

fn mentions(variant: &Variant, parts: &[&str]) -> bool {
    parts.iter().any(|part| variant.name.contains(part))
}

/// `None` for a function that is not intercepted.
fn role(chapter: &str, variant: &Variant) -> Option<&'static str> {
    let is_watched = CHAPTERS.iter().any(|title| chapter.starts_with(title))
        && (!mentions(variant, LOCAL) || mentions(variant, &POLLS))
        && variant.name != "MPI_Test_cancelled";
    Some(match &variant.function.name[4..] {
        "Init" | "Init_thread" => "Init",
        "Finalize" => "Finalize",
        "Abort" => "Abort",
        "Pcontrol" => "Pcontrol",
        "Type_free" => "FreeType",
        "Comm_free" | "Comm_disconnect" | "Win_free" => "FreePeers",
        "Request_free" => "FreeRequest",
        "Start" => "Start",
        "Startall" => "StartAll",
        "Recv" | "Mrecv" => "Receive",
        _ if !is_watched => return None,
        name if variant.form == Form::Persistent || name.ends_with("_init") => "Prepare",
        _ => "Ordinary",
    })
}

/// The place of the first of these parameters that the function has.
fn place(variant: &Variant, names: &[&str]) -> Option<usize> {
    names.iter().find_map(|&name| variant.parameters.iter().position(|p| p.name == name))
}

fn row(chapter: &str, variant: &Variant, role: &str) -> String {
    let nature = match chapter {
        _ if mentions(variant, &POLLS) => "Poll",
        "I/O" => "File",
        "Collective communication" => "Collective",
        _ => "Plain",
    };
    let peer = [("To", "dest"), ("From", "source"), ("Root", "root"), ("From", "rank")];
    let direction = if mentions(variant, &["_Get", "_Rget"]) { "From" } else { "To" };
    let peer = (peer.into_iter().chain([(direction, "target_rank")]))
        .find_map(|(peer, name)| Some(format!("Peer::{peer}({})", place(variant, &[name])?)));
    let scope = [("Comm", "comm"), ("Window", "win")]
        .into_iter()
        .find_map(|(scope, name)| Some(format!("Scope::{scope}({})", place(variant, &[name])?)));
    let (data, in_place) = data(variant);
    let name = &variant.function.name[4..];
    // `MPI_Request_get_status` takes the request itself, and not its address.
    let completes = ["Wait", "Test", "Request_get_status_"].iter().any(|it| name.starts_with(it));
    let requests = match variant.parameters.iter().rposition(|p| p.name.contains("request")) {
        Some(0) if completes => "AwaitsOne",
        Some(1) if completes => "AwaitsSome",
        Some(at)
            if at > 0
                && variant.parameters[at].name == "request"
                && !name.starts_with("Pready") =>
        {
            "Posts"
        }
        _ => "None",
    };
    let source = place(variant, &["source"]).filter(|_| place(variant, &["dest"]).is_some());
    let literal = |data: Option<String>| data.map_or("None".into(), |data| format!("Some({data})"));
    format!(
        "Function {{ name: {:?}, arity: {}, role: Role::{role}, nature: Nature::{nature}, \
         large: {}, peer: {}, source: {source:?}, requests: Requests::{requests}, scope: {}, \
         data: {}, in_place: {} }}",
        variant.name,
        variant.parameters.len(),
        variant.large,
        peer.as_deref().unwrap_or("Peer::None"),
        scope.as_deref().unwrap_or("Scope::None"),
        literal(data),
        literal(in_place),
    )
}

/// The process's own data, and what stands for it when its buffer is `MPI_IN_PLACE`. Neither uses
/// an argument that counts only at the root, unless this is the root.
fn data(variant: &Variant) -> (Option<String>, Option<String>) {
    let side = |side: &str, amount: &str| {
        let named = |ends: [&str; 2]| ends.map(|end| format!("{side}{end}"));
        let ([count, counts], [datatype, datatypes]) =
            (named(["count", "counts"]), named(["type", "types"]));
        let buffer = format!("{side}buf");
        let count =
            place(variant, &[&count, &counts, "count", "origin_count", "recvcount", "recvcounts"]);
        Some(format!(
            "Data {{ buffer: {}, count: {}, datatype: {}, amount: Amount::{amount} }}",
            place(variant, &[&buffer, "buf", "buffer", "origin_addr"])?,
            count.unwrap_or(0),
            place(variant, &[&datatype, &datatypes, "datatype", "origin_datatype"])?,
        ))
    };
    let both = |amount| (side("send", amount), side("recv", amount));
    match variant.function.name[4..].to_lowercase().trim_start_matches("neighbor_") {
        "scatter" => (side("recv", "Count"), side("send", "Count")),
        "scatterv" => (side("recv", "Count"), side("send", "OwnCount")),
        "gatherv" | "allgatherv" => (side("send", "Count"), side("recv", "OwnCount")),
        "alltoall" => both("CountForEach"),
        "alltoallv" => both("Counts"),
        "alltoallw" => both("CountsAndTypes"),
        "reduce_scatter" => both("OwnCount"),
        "psend_init" | "precv_init" => both("Partitions"),
        "fetch_and_op" | "compare_and_swap" => both("One"),
        // With MPI_NO_OP their origin is meaningless, and their result never is.
        "get_accumulate" | "rget_accumulate" => {
            (Some("Data { buffer: 3, count: 4, datatype: 5, amount: Amount::Count }".into()), None)
        }
        _ => both("Count"),
    }
}
