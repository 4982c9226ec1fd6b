use clap::{Arg, ArgAction};

use super::*;

fn flags_of(verb: &str) -> Vec<Arg> {
    Cli::command().find_subcommand(verb).unwrap().get_arguments().cloned().collect()
}

#[test]
fn every_flag_has_a_variable_named_after_it() {
    Cli::command().debug_assert();
    for flag in [flags_of("run"), flags_of("status")].concat() {
        let name = flag.get_long().unwrap().to_uppercase().replace('-', "_");
        assert_eq!(flag.get_env(), Some(format!("GRACECAP_{name}").as_ref()));
    }
}

#[test]
fn status_looks_for_itself_when_a_flag_would_otherwise_be_ignored() {
    let looks = |line: &str| {
        let words: Vec<_> = line.split(' ').map(OsString::from).collect();
        matches!(Command::from_words(&words).unwrap(), Command::Status(it) if it.describes_the_node)
    };
    assert!(!looks("gracecap status -o json --listen 127.0.0.1:1"));
    assert!(looks("gracecap status --eviction-hard memory.available<1Gi"));
    assert!(looks("gracecap status --host-root /"));
}

fn row(flag: &Arg) -> String {
    let choices: Vec<_> =
        flag.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
    let value = match flag.get_value_names().unwrap()[0].as_str() {
        "BOOL" => "[=BOOL]".to_owned(),
        name if choices.is_empty() => format!(" {name}"),
        _ => format!(" {}", choices.join("\\|")),
    };
    let default = flag.get_default_values().iter().map(|it| format!("`{}`", it.display()));
    let help = flag.get_long_help().or(flag.get_help()).unwrap().to_string();
    let help = help.replace("\n\n", ". ").replace('<', "&lt;").replace('*', "\\*");
    let (name, default) = (flag.get_long().unwrap(), default.collect::<String>());
    let repeats = if matches!(flag.get_action(), ArgAction::Append) { " (repeatable)" } else { "" };
    format!("| `--{name}{value}`{repeats} | {default} | {} |\n", help.trim_end_matches('.'))
}

#[test]
fn the_flag_reference_is_current() {
    let mut page = include_str!("reference.md").to_owned();
    let (run, status) = (flags_of("run"), flags_of("status"));
    let status_only =
        status.iter().filter(|flag| !run.iter().any(|it| it.get_id() == flag.get_id()));
    let headed = run.iter().map(|flag| (flag.get_help_heading().unwrap_or("General"), flag));
    let mut current = "";
    for (heading, flag) in headed.chain(status_only.map(|flag| ("`status` only", flag))) {
        if std::mem::replace(&mut current, heading) != heading {
            page += &format!("\n## {heading}\n\n| Flag | Default | Meaning |\n|---|---|---|\n");
        }
        page += &row(flag);
    }
    expect_test::expect_file!["../../docs/reference/flags.md"].assert_eq(&page);
}
