//! What the program says about its own arguments.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, CommandFactory};

use super::{Cli, list, note_printing, say};

/// Print a script that makes a shell complete perfdsl's commands and flags
#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

pub fn completions(args: &Completions) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "perfdsl", &mut script);
    say(&String::from_utf8_lossy(&script));
    ExitCode::SUCCESS
}

/// Prints a mistake in the arguments, or the help with the parameters of the scenario they name.
pub fn exit(error: &clap::Error) -> ExitCode {
    if error.use_stderr() {
        error.exit()
    }
    note_printing(error.print());
    let is_help = error.kind() == ErrorKind::DisplayHelp;
    if let Some(file) = is_help.then(named_scenario).flatten() {
        say("");
        list::describe(&file);
    }
    ExitCode::SUCCESS
}

/// clap stops at `--help`, so the arguments are read again with that as a flag like any other.
fn named_scenario() -> Option<PathBuf> {
    let help = Arg::new("help")
        .short('h')
        .long("help")
        .action(ArgAction::Count);
    let matches = Cli::command()
        .ignore_errors(true)
        .mut_subcommands(|command| command.disable_help_flag(true).arg(&help))
        .try_get_matches()
        .ok()?;
    matches.subcommand()?.1.try_get_one("file").ok()?.cloned()
}
