//! Joins the ranks' branches into one tree whose frames have names.
//!
//! The user's code gets a node for each line, and installed code one for each function. Frames that
//! tell a reader nothing are left out: the C library's start, and the glue of Python's extensions.

use std::collections::{BTreeMap, HashMap};

use pmrt_profile::format::{PathNode, Place, Rank};
use pmrt_stacks::{Location, Owner, Symbols, is_users};

use super::branches::{Branch, Label};
use crate::function::FUNCTIONS;

const ROOT: usize = 0;
/// Parts of the names of functions.
const GLUE: [&str; 8] = [
    "__pyx_",
    "__Pyx_",
    "nanobind::",
    "pybind11::",
    "ffi_call",
    "_ctypes_callproc",
    "PyCFuncPtr_call",
    "std::_Function_handler",
];

/// Where a branch has gone.
#[derive(Clone, Copy, Default)]
pub struct Graft {
    /// Its innermost node, and the node of its parent. They are the same if it was left out.
    pub node: usize,
    pub above: usize,
}

pub struct Paths {
    /// Their figures leave out those of their children.
    nodes: Vec<PathNode>,
    children: BTreeMap<(usize, Option<&'static str>, Place), usize>,
    symbols: Symbols,
    /// What a frame stands for, from the outermost of what was inlined, and whether each is the user's.
    named: BTreeMap<Place, Vec<(Place, bool)>>,
    owners: HashMap<String, bool>,
}

impl Default for Paths {
    fn default() -> Paths {
        let (children, symbols, named, owners) = Default::default();
        Paths { nodes: vec![PathNode::default()], children, symbols, named, owners }
    }
}

impl Paths {
    pub fn nodes(&self) -> &[PathNode] {
        &self.nodes
    }

    /// Fills in the file, line and function of a place in native code.
    pub fn complete(&mut self, place: &mut Place) {
        let (Some(object), Some(address)) = (&place.object, place.address) else { return };
        let Location { function, line } = self.symbols.locate(object, address).swap_remove(0);
        (place.file, place.line) = line.unzip();
        place.function = function;
    }

    pub fn graft(&mut self, branches: &[Branch], rank: &mut Rank) -> Vec<Graft> {
        let mut grafts = Vec::<Graft>::new();
        let mut is_sampled_end = vec![true; branches.len()];
        for branch in branches {
            is_sampled_end[branch.parent] = false;
        }
        for (branch, is_end) in branches.iter().zip(is_sampled_end) {
            let above = grafts.get(branch.parent).map_or(ROOT, |parent| parent.node);
            let node = match &branch.label {
                Label::None => above,
                Label::Frame(frame) => self.frame(above, frame, is_end && branch.calls.count == 0),
                Label::Call(function) => {
                    let function = &FUNCTIONS[*function];
                    let node = self.child(above, Some(function.title()), Place::default(), false);
                    self.nodes[node].family.get_or_insert_with(|| function.family().into());
                    node
                }
            };
            let figures = &mut self.nodes[node];
            figures.count += branch.calls.count;
            figures.bytes = figures.bytes.saturating_add(branch.calls.bytes);
            figures.mpi_seconds += branch.calls.seconds;
            figures.computing_seconds += branch.computing_seconds;
            if branch.computing_seconds > 0.0 {
                *rank.computing_seconds.entry(node).or_default() += branch.computing_seconds;
            }
            grafts.push(Graft { node, above });
        }
        grafts
    }

    /// `is_interrupted` tells an address that a sample has hit from that of a call.
    fn frame(&mut self, mut node: usize, frame: &Place, is_interrupted: bool) -> usize {
        let is_system =
            frame.object.as_deref().is_some_and(|it| Owner::of_library(it) == Owner::System);
        if is_system && node == ROOT && !is_interrupted {
            return ROOT;
        }
        if !self.named.contains_key(frame) {
            let named = self.name(frame, is_system);
            self.named.insert(frame.clone(), named);
        }
        for (place, own) in self.named[frame].clone() {
            let is_nameless = place.function.is_none() && place.line.is_none();
            // Nameless code is part of the function before it, if that is in the same library.
            let is_within = is_nameless && self.nodes[node].place.object == place.object;
            node = match place.address {
                Some(_) if !is_interrupted => self.child(node, None, place, own),
                _ if is_within => node,
                _ => self.child(node, None, Place { address: None, ..place }, own),
            };
        }
        node
    }

    fn child(
        &mut self,
        parent: usize,
        call: Option<&'static str>,
        place: Place,
        own: bool,
    ) -> usize {
        *self.children.entry((parent, call, place.clone())).or_insert_with(|| {
            let (parent, call) = (Some(parent), call.map(String::from));
            self.nodes.push(PathNode { parent, call, place, own, ..PathNode::default() });
            self.nodes.len() - 1
        })
    }

    fn is_users(&mut self, path: &str) -> bool {
        *self.owners.entry(path.into()).or_insert_with(|| is_users(path))
    }

    fn name(&mut self, frame: &Place, is_system: bool) -> Vec<(Place, bool)> {
        let (object, address) = match frame {
            Place { object: Some(object), address: Some(address), .. } => (object, *address),
            Place { file: Some(file), .. } if self.is_users(file) => {
                return vec![(frame.clone(), true)];
            }
            Place { file: Some(file), .. } if file.starts_with("<frozen importlib") => {
                return Vec::new();
            }
            Place { file: Some(file), function: Some(function), .. } => {
                let module = file.trim_end_matches(".py").trim_end_matches("/__init__");
                let function = Some(match function.as_str() {
                    "<module>" => format!("import {}", module.rsplit('/').next().unwrap_or(module)),
                    _ => function.clone(),
                });
                let object = Some(file.clone());
                return vec![(Place { object, function, ..Place::default() }, false)];
            }
            _ => return Vec::new(),
        };
        // What lies in a cache was generated, as the kernels of FEniCS are.
        let is_users = !is_system && !object.contains("/.cache/") && self.is_users(object);
        let locations = match is_users {
            true => self.symbols.locate(object, address),
            false => {
                vec![Location { function: self.symbols.function(object, address), line: None }]
            }
        };
        let is_glue = |location: &Location| {
            location
                .function
                .as_ref()
                .is_some_and(|name| GLUE.iter().any(|part| name.contains(part)))
        };
        let name = |Location { function, line }| {
            let own = is_users && line.as_ref().is_none_or(|(file, _)| self.is_users(file));
            let (file, line) = line.filter(|_| own).unzip();
            // In a stripped executable, addresses are all there is.
            let is_bare = function.is_none() && line.is_none() && !object.contains(".so");
            let address = Some(address).filter(|_| is_bare);
            (Place { file, line, function, object: Some(object.clone()), address }, own)
        };
        locations.into_iter().rev().filter(|location| !is_glue(location)).map(name).collect()
    }

    /// The nodes, with figures that include those of their children.
    pub fn finish(mut self) -> Vec<PathNode> {
        for index in (1..self.nodes.len()).rev() {
            let PathNode { parent, count, bytes, mpi_seconds, computing_seconds, .. } =
                self.nodes[index];
            let parent = &mut self.nodes[parent.unwrap_or(ROOT)];
            parent.count += count;
            parent.bytes = parent.bytes.saturating_add(bytes);
            parent.mpi_seconds += mpi_seconds;
            parent.computing_seconds += computing_seconds;
        }
        self.nodes
    }
}

/// From a node to the root.
pub fn outwards(nodes: &[PathNode], node: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(node), |&at| nodes[at].parent)
}
