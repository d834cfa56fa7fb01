//! A rank whose command is `env -i PROGRAM` would lose the variables that say who it is, and its
//! program would take itself for rank 0 of 1. They are given to env(1) as arguments instead.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Where assignments go in `command`, if it is an `env` that empties the environment.
pub fn place_for_assignments(command: &[OsString]) -> Option<usize> {
    Path::new(command.first()?).file_name().filter(|&name| name == "env")?;
    let (mut at, mut empties) = (1, false);
    while let Some(word) = command.get(at).map(|word| word.as_bytes()) {
        at += 1;
        match word {
            b"-" => return Some(at),
            b"--" => return empties.then_some(at),
            b"--ignore-environment" => empties = true,
            b"--unset" | b"--chdir" | b"--argv0" => at += 1,
            // Its value holds further words.
            _ if word.starts_with(b"--split") => return None,
            [b'-', b'-', ..] => {}
            [b'-', letters @ ..] => {
                let with_value = letters.iter().position(|letter| b"uCaS".contains(letter));
                let (plain, rest) = letters.split_at(with_value.unwrap_or(letters.len()));
                empties |= plain.contains(&b'i');
                match rest {
                    [b'S', ..] => return None,
                    [_] => at += 1,
                    _ => {}
                }
            }
            _ => return empties.then_some(at - 1),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assignments_go_behind_the_options_of_an_env_that_empties() {
        for (command, place) in [
            ("env -i ./a -i", Some(2)),
            ("/usr/bin/env - A=1 ./a", Some(2)),
            ("env -iu -x --chdir /tmp -- ./a", Some(6)),
            ("env --ignore-environment -C/tmp A=1 ./a", Some(3)),
            ("env -ui ./a", None),
            ("env A=1 ./a -i", None),
            ("env -i -S ./a", None),
            ("env -i -u", None),
            ("./a -i b", None),
        ] {
            let words: Vec<_> = command.split(' ').map(OsString::from).collect();
            assert_eq!(place_for_assignments(&words), place, "{command}");
        }
    }
}
