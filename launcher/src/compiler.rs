//! `mpicc`, `mpicxx` and `mpifort`: the system's compiler with pmrt's headers and library added.
//!
//! Build systems learn the flags by asking in MPICH's dialect (`-show`) or Open MPI's (`--showme:link`). Both are
//! answered, quoted in the one way that a shell, CMake and Meson all read.

mod fortran;
mod kinds;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};

use pmrt_system::VERSION;
use pmrt_system::tree::Tree;

struct Language {
    /// The variables that choose the compiler, strongest first.
    variables: [&'static str; 3],
    /// MPICH's flags that do the same.
    flags: &'static [&'static str],
    compiler: &'static str,
    is_fortran: bool,
}

pub fn c(arguments: Vec<OsString>) -> Result<ExitCode> {
    let variables = ["PMRT_CC", "MPICH_CC", "OMPI_CC"];
    wrap(&Language { variables, flags: &["-cc="], compiler: "cc", is_fortran: false }, arguments)
}

pub fn cxx(arguments: Vec<OsString>) -> Result<ExitCode> {
    let variables = ["PMRT_CXX", "MPICH_CXX", "OMPI_CXX"];
    wrap(&Language { variables, flags: &["-cxx="], compiler: "c++", is_fortran: false }, arguments)
}

pub fn fortran(arguments: Vec<OsString>) -> Result<ExitCode> {
    let (variables, flags) = (["PMRT_FC", "MPICH_FC", "OMPI_FC"], &["-fc=", "-f90=", "-f77="]);
    wrap(&Language { variables, flags, compiler: "gfortran", is_fortran: true }, arguments)
}

/// The headers and library of one ABI.
struct Face {
    headers: Vec<PathBuf>,
    options: Vec<OsString>,
    lib: PathBuf,
    libraries: Vec<&'static str>,
}

impl Face {
    fn new(tree: &Tree, standard_abi: bool) -> Face {
        let (include, lib) = (tree.include(), tree.lib());
        let (headers, library) = match standard_abi {
            true => (vec![include.join("mpi_abi"), include], "mpi_abi"),
            false => (vec![include], "pmrt"),
        };
        Face { headers, options: Vec::new(), lib, libraries: vec![library] }
    }

    fn add_fortran(&mut self, tree: &Tree, compiler: &[OsString], explicit_kinds: bool) {
        self.libraries.insert(0, "pmrt-fortran");
        if explicit_kinds {
            // Its mpif.h does not check the default kinds.
            self.headers.insert(0, tree.lib().join("pmrt/explicit-kinds"));
        }
        // A compiler that does not run is reported when it is needed.
        let Some(compiler) = fortran::Compiler::ask(compiler) else { return };
        self.options.extend(compiler.options());
        match compiler.modules(tree) {
            Ok(own) => drop(self.headers.splice(..0, own)),
            Err(error) => {
                let _ = writeln!(io::stderr(), "mpifort: warning: only mpif.h works: {error:#}");
            }
        }
    }

    fn compile_flags(&self) -> Vec<OsString> {
        let headers = self.headers.iter().map(|directory| joined("-I", directory));
        headers.chain(self.options.iter().cloned()).collect()
    }

    fn link_flags(&self) -> Vec<OsString> {
        let mut flags = vec![joined("-L", &self.lib)];
        if self.lib.as_os_str().as_bytes().contains(&b',') {
            // -Wl would split the path at its commas.
            flags.extend([
                "-Xlinker".into(),
                "-rpath".into(),
                "-Xlinker".into(),
                self.lib.clone().into(),
            ]);
        } else {
            flags.push(joined("-Wl,-rpath,", &self.lib));
        }
        flags.extend(self.libraries.iter().map(|library| joined("-l", library)));
        flags
    }
}

fn wrap(language: &Language, arguments: Vec<OsString>) -> Result<ExitCode> {
    let chosen =
        language.variables.iter().filter_map(std::env::var_os).find(|value| !value.is_empty());
    let mut compiler = chosen.unwrap_or_else(|| language.compiler.into());
    let (mut standard_abi, mut query, mut passed) = (false, None, Vec::new());
    let mut explicit_kinds = false;
    for argument in arguments {
        let text = argument.to_str().unwrap_or_default();
        if matches!(text, "--abi" | "-mpi-abi" | "-mpi_abi") {
            standard_abi = true;
        } else if language.is_fortran && text == kinds::EXPLICIT {
            explicit_kinds = true;
        } else if let Some(name) = language.flags.iter().find_map(|flag| text.strip_prefix(flag)) {
            compiler = name.into();
        } else if let Some(topic) = query_topic(text) {
            query = Some(topic.to_owned());
        } else {
            passed.push(argument);
        }
    }

    let (tree, compiler) = (Tree::locate()?, command_words(compiler));
    let mut face = Face::new(&tree, standard_abi);
    if language.is_fortran {
        ensure!(
            !standard_abi,
            "Fortran programs use MPICH's ABI; leave out --abi, also for their C parts"
        );
        kinds::check(&[&compiler[..], &passed].concat(), explicit_kinds)?;
        face.add_fortran(&tree, &compiler, explicit_kinds);
    }
    let command = |link: bool| {
        let link_flags = if link { face.link_flags() } else { Vec::new() };
        // Our headers come first, so that a -I/usr/include does not bring in another MPI's.
        [compiler.clone(), face.compile_flags(), passed.clone(), link_flags].concat()
    };
    let answer = match query.as_deref() {
        None => {
            let links = names_input(&passed) && !stops_before_linking(&passed);
            let is_static = passed
                .iter()
                .any(|word| matches!(word.to_str(), Some("-static" | "--static" | "-static-pie")));
            ensure!(
                !(links && is_static),
                "pmrt cannot be linked statically: pmrun gives each program the library that matches its own \
                 version, and libfabric and PMIx are loaded at run time. Leave out -static; for other \
                 libraries, write -Wl,-Bstatic -lNAME -Wl,-Bdynamic"
            );
            let drives = language.is_fortran && links && passed.iter().any(|word| word == "-v");
            return if drives {
                fortran::link_verbosely(&command(true))
            } else {
                execute(&command(links))
            };
        }
        Some("version") => return pmrt_system::print(&format!("pmrt {VERSION}\n")),
        Some("all") => command(!stops_before_linking(&passed)),
        Some("compile-command") => command(false),
        Some("command") => compiler.clone(),
        Some("compile") => face.compile_flags(),
        Some("link") => face.link_flags(),
        Some("incdirs") => face.headers.iter().map(OsString::from).collect(),
        Some("libdirs") => vec![face.lib.clone().into()],
        Some("libs") => face.libraries.iter().map(OsString::from).collect(),
        Some(other) => bail!(
            "unknown query '{other}'; use compile, link, incdirs, libdirs, libs, command or version"
        ),
    };
    let mut line =
        answer.iter().map(|word| quoted(word.as_bytes())).collect::<Vec<_>>().join(&b' ');
    line.push(b'\n');
    io::stdout().write_all(&line)?;
    Ok(ExitCode::SUCCESS)
}

/// What `flag` asks about, if it is a question for the wrapper.
fn query_topic(flag: &str) -> Option<&str> {
    match flag.strip_prefix("--").or(flag.strip_prefix('-'))? {
        "show" | "showme" | "link-info" | "link_info" => Some("all"),
        "compile-info" | "compile_info" => Some("compile-command"),
        "show-compile-info" => Some("compile"),
        "show-link-info" => Some("link"),
        other => other.strip_prefix("showme:"),
    }
}

/// Splits a compiler such as `ccache gcc` into words, unless it is one path with a space in it.
fn command_words(compiler: OsString) -> Vec<OsString> {
    if std::path::Path::new(&compiler).is_file() || compiler.as_bytes().trim_ascii().is_empty() {
        return vec![compiler];
    }
    let words = compiler.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.map(|word| OsStr::from_bytes(word).to_owned()).collect()
}

fn stops_before_linking(arguments: &[OsString]) -> bool {
    arguments.iter().any(|word| {
        matches!(word.to_str(), Some("-c" | "-S" | "-E" | "-M" | "-MM" | "-fsyntax-only"))
    })
}

/// Without an input (`mpicc -v`) our library would become one, and the compiler would try to link it.
fn names_input(arguments: &[OsString]) -> bool {
    arguments.iter().map(|word| word.as_bytes()).any(|word| {
        word == b"-"
            || !word.starts_with(b"-")
            || word.starts_with(b"-l")
            || word.starts_with(b"-Wl,")
    })
}

fn execute(command: &[OsString]) -> Result<ExitCode> {
    let error = Command::new(&command[0]).args(&command[1..]).exec();
    Err(error).with_context(|| format!("cannot run the compiler '{}'", command[0].display()))
}

fn joined(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    let mut word = OsString::from(flag);
    word.push(value);
    word
}

/// Quotes a word for a shell. The quote opens after the flag (`-I"a b"`), which is the only form that CMake reads.
fn quoted(word: &[u8]) -> Vec<u8> {
    let plain = |byte: &u8| {
        byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"-_+=,.:/@%".contains(byte)
    };
    if !word.is_empty() && word.iter().all(plain) {
        return word.to_vec();
    }
    let flag = ["-I", "-L", "-Wl,"]
        .into_iter()
        .find(|flag| word.starts_with(flag.as_bytes()))
        .unwrap_or_default();
    let mut text = format!("{flag}\"").into_bytes();
    for &byte in &word[flag.len()..] {
        if b"\"\\$`".contains(&byte) {
            text.push(b'\\');
        }
        text.push(byte);
    }
    text.push(b'"');
    text
}
