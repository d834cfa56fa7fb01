//! Turns a C, C++ or Fortran source into a binary, once for each distinct input.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::{Job, cache, repository, staged, tree};

/// The compiler wrapper that builds a program, and so the library it is linked to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Toolchain {
    /// Our `mpicc`: the MPICH ABI.
    Pmrt,
    /// Our `mpicc --abi`: the standard ABI.
    PmrtAbi,
    /// Debian's MPICH: `libmpich.so.12`.
    Mpich,
    /// conda-forge's MPICH 5: `libmpi.so.12`.
    Mpich5,
    /// conda-forge's MPICH 5 with the standard ABI: `libmpi_abi.so.1`.
    Mpich5Abi,
    /// Debian's Open MPI.
    OpenMpi,
    /// conda-forge's Open MPI 5.
    OpenMpi5,
    /// The system's compiler and no MPI.
    Plain,
}

impl Toolchain {
    /// The two ABIs of pmrt.
    pub const FACES: [Toolchain; 2] = [Toolchain::Pmrt, Toolchain::PmrtAbi];

    /// The C compiler; pass it to [`crate::installed`] before building with a peer's.
    pub fn compiler(self) -> PathBuf {
        self.wrapper(Language::C)
    }

    pub fn cxx_compiler(self) -> PathBuf {
        self.wrapper(Language::Cxx)
    }

    pub fn fortran_compiler(self) -> PathBuf {
        self.wrapper(Language::Fortran)
    }

    fn flags(self) -> Vec<String> {
        match self {
            Self::PmrtAbi => vec!["--abi".into()],
            // An RPATH, which beats LD_LIBRARY_PATH, as conda's own binaries carry.
            Self::Mpich5 | Self::Mpich5Abi => {
                vec![format!("-Wl,--disable-new-dtags,-rpath,{}", cache("mpich5/lib").display())]
            }
            Self::OpenMpi5 => {
                vec![format!("-Wl,--disable-new-dtags,-rpath,{}", cache("openmpi5/lib").display())]
            }
            _ => Vec::new(),
        }
    }

    fn wrapper(self, language: Language) -> PathBuf {
        let (name, plain) = match language {
            Language::C => ("mpicc", "cc"),
            Language::Cxx => ("mpicxx", "c++"),
            Language::Fortran => ("mpifort", "gfortran"),
        };
        match self {
            Self::Pmrt | Self::PmrtAbi => staged(&format!("bin/{name}")),
            Self::Mpich => format!("{name}.mpich").into(),
            Self::Mpich5 => cache(&format!("mpich5/bin/{name}")),
            Self::Mpich5Abi => cache(&format!("mpich5/bin/{name}_abi")),
            Self::OpenMpi => format!("{name}.openmpi").into(),
            Self::OpenMpi5 => cache(&format!("openmpi5/bin/{name}")),
            Self::Plain => plain.into(),
        }
    }
}

#[derive(Clone, Copy)]
enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    fn of(source: &Path) -> Language {
        match source.extension().and_then(OsStr::to_str) {
            Some("c") => Language::C,
            Some("f" | "f90" | "F90") => Language::Fortran,
            _ => Language::Cxx,
        }
    }

    fn flags(self) -> &'static [&'static str] {
        match self {
            // Under mpif.h, gfortran warns of each buffer whose type differs from the last one's.
            Language::Fortran => &["-fimplicit-none"],
            _ => &["-Wall", "-Wextra", "-Werror"],
        }
    }
}

/// A source file and the flags to build it with.
#[derive(Clone, Hash)]
pub struct Source {
    path: PathBuf,
    flags: Vec<OsString>,
}

impl Source {
    /// `c-tests/programs/NAME.c`, or `c-tests/programs/NAME` if the name has an extension.
    pub fn new(name: &str) -> Source {
        Source::at(repository("c-tests/programs").join(name))
    }

    /// `examples-c/NAME.c`.
    pub fn example(name: &str) -> Source {
        Source::at(repository("examples-c").join(name))
    }

    /// Any source file; `.c` is added to a path without an extension.
    pub fn at(mut path: PathBuf) -> Source {
        if path.extension().is_none() {
            path.set_extension("c");
        }
        Source { path, flags: Vec::new() }
    }

    /// Adds compiler or linker arguments, which follow the source file.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Source {
        self.flags.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    /// Builds with warnings denied in C and C++, and returns the path of the binary.
    #[track_caller]
    pub fn build(&self, toolchain: Toolchain) -> PathBuf {
        let headers = repository("c-tests/programs");
        let directory = repository("target/c-tests").join(self.fingerprint(toolchain, &headers));
        let binary = directory.join(self.path.file_stem().expect("a source has a name"));
        if binary.exists() {
            return binary;
        }
        fs::create_dir_all(&directory).expect("the target directory is writable");
        // Another test may be building the same program, so it appears under its name only whole.
        let thread = std::thread::current().id();
        let partial = directory.join(format!("{}-{thread:?}", std::process::id()));
        let language = Language::of(&self.path);
        Job::command(toolchain.wrapper(language))
            .args(toolchain.flags())
            .args(language.flags())
            .args(["-g", "-O1", "-pthread", "-I"])
            .args([&headers, &self.path])
            .args(&self.flags)
            .args(["-lm", "-ldl", "-lrt", "-o"])
            .arg(&partial)
            .env("MPICH_CC", "cc")
            .env("MPICH_CXX", "c++")
            .env("MPICH_FC", "gfortran")
            .env("OMPI_CC", "cc")
            .env("OMPI_CXX", "c++")
            .env("OMPI_FC", "gfortran")
            .run()
            .succeeds();
        // The first to finish wins: a program that is replaced while it runs cannot find its own file.
        _ = fs::hard_link(&partial, &binary);
        fs::remove_file(&partial).expect("the compiler wrote its output");
        binary
    }

    /// Covers the source, the flags, and every header of ours that the source could include.
    fn fingerprint(&self, toolchain: Toolchain, headers: &Path) -> String {
        let mut hasher = DefaultHasher::new();
        (self, tree(), toolchain.flags(), fs::read(&self.path).ok()).hash(&mut hasher);
        // A flag may name another source.
        self.flags.iter().for_each(|flag| fs::read(flag).ok().hash(&mut hasher));
        let beside = self.path.parent().expect("a source is in a directory");
        let mut included: Vec<_> = [headers, beside, &tree().join("include")]
            .into_iter()
            .flat_map(|directory| fs::read_dir(directory).into_iter().flatten().flatten())
            .map(|entry| entry.path())
            .filter(|path| {
                path.extension().is_some_and(|extension| extension == "h" || extension == "mod")
            })
            .collect();
        included.sort();
        included.iter().for_each(|header| fs::read(header).ok().hash(&mut hasher));
        format!("{toolchain:?}-{:016x}", hasher.finish())
    }
}
