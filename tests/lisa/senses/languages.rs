//! The `lsp` tool, with the real servers.

use serde_json::{Value, json};

use super::{assert_results, results, script, tools};
use crate::support::scenes::{born, call, is_running};
use crate::support::{Home, Model, eventually};

const PRICES: &str = "class Priced:\r\n    def cost(self) -> int: ...\r\n\r\ndef total(n: int) -> int:\r\n    \"\"\"All in all.\"\"\"\r\n    return n * 3\r\n";
const SHOP: &str = "from prices import total\n\ndef buy():\n    print('😀é', total(2))\n";

fn project(files: &[(&str, &str)]) -> (Model, Home) {
    let (model, home) = born();
    files.iter().for_each(|(path, text)| home.put(path, text));
    home.run(&["trust"]).ok();
    (model, home.with_path(&tools().join(".bin")))
}

fn at(action: &str, path: &str, line: u32, symbol: &str) -> (&'static str, Value) {
    ("lsp", json!({"action": action, "path": path, "line": line, "symbol": symbol, "new_name": "größe"}))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit", json!({"path": path, "old_string": old, "new_string": new}))
}

fn read(home: &Home, path: &str) -> String {
    std::fs::read_to_string(home.project().join(path)).unwrap()
}

#[test]
#[ignore = "needs the real programs"]
fn pyright_finds_checks_and_renames() {
    let (model, home) = project(&[("prices.py", PRICES), ("shop.py", SHOP)]);
    let calls = [
        at("definition", "shop.py", 4, "total"),
        at("references", "prices.py", 4, "total"),
        at("hover", "shop.py", 4, "total"),
        at("symbols", "prices.py", 1, ""),
        at("symbols", "prices.py", 1, "buy"),
        at("callers", "prices.py", 4, "total"),
        edit("shop.py", "total(2)", "total('two')"),
        edit("shop.py", "def buy():", "\ndef buy():"),
        at("diagnostics", "shop.py", 1, ""),
        at("format", "shop.py", 1, ""),
        // The server has not heard of this file from her.
        ("bash", json!({"command": "printf 'import prices\\nprices.total(1)\\n' > late.py"})),
        at("rename", "shop.py", 5, "total"),
        at("status", "", 1, ""),
    ];
    let expected: [&[&str]; _] = [
        &["prices.py:4:5: def total"],
        &["shop.py:4:17: print('😀é', total(2))", "shop.py:1:20"],
        &["(n: int) -> int", "All in all."],
        &["1: class Priced\n  2: method cost"],
        &["shop.py:3:5: function buy"],
        &["shop.py:4:17: function buy"],
        &["Done: Edit shop.py.\nNew errors:\nshop.py:4:23: error: Argument of type"],
        &["Done"],
        &["shop.py:5:23: error"],
        &["cannot do that"],
        &[],
        &["Edit late.py", "Edit prices.py", "Edit shop.py"],
        &["Python: running in"],
    ];
    let results = results(&model, &home, &calls);
    assert_results(&results, &expected);
    assert!(!results[7].contains("New errors"), "an error that has only moved is not new: {}", results[7]);
    assert_eq!(read(&home, "prices.py"), PRICES.replace("total", "größe"));
    assert!(
        read(&home, "shop.py").ends_with("print('😀é', größe('two'))\n") && read(&home, "late.py").contains("größe(1)")
    );
}

const LIB: &str = "export interface Priced { cost(): number }\nexport function total(n: number) { return n * 3; }\n";
const APP: &str = "\u{feff}import { total, Priced } from './lib';\nexport class Rye implements Priced {\n  cost() { return '😀é'.length + total(2); }\n}\n";

fn typescript() -> (Model, Home) {
    let (model, home) = project(&[
        ("tsconfig.json", "{}"),
        ("lib.ts", LIB),
        ("app.ts", APP),
        ("new.ts", "export  const a=total( 1 );\n"),
    ]);
    std::os::unix::fs::symlink(tools(), home.project().join("node_modules")).unwrap();
    (model, home)
}

#[test]
#[ignore = "needs the real programs"]
fn typescript_finds_fixes_and_formats() {
    let (model, home) = typescript();
    let calls = [
        at("references", "lib.ts", 2, "total"),
        at("implementations", "lib.ts", 1, "Priced"),
        at("callees", "app.ts", 3, "cost"),
        at("quick_fix", "new.ts", 1, ""),
        ("lsp", json!({"action": "quick_fix", "path": "new.ts", "line": 1, "fix": 1})),
        at("format", "new.ts", 1, ""),
        edit("lib.ts", "n: number", "n: number, m: number"),
    ];
    let expected: [&[&str]; _] = [
        &["app.ts:3:33: cost()", "app.ts:1:10"],
        &["app.ts:2:14"],
        &["lib.ts:2:17: function total"],
        &["1. Add import"],
        &["Edit new.ts"],
        &["Edit new.ts"],
        &["New errors", "app.ts:3:33: error: Expected 2 arguments"],
    ];
    assert_results(&results(&model, &home, &calls), &expected);
    assert_eq!(read(&home, "new.ts"), "import { total } from \"./lib\";\n\nexport const a = total(1);\n");
}

#[test]
#[ignore = "needs the real programs"]
fn a_rename_is_shown_for_approval_and_can_be_undone() {
    let (model, home) = typescript();
    script(&model, &[at("rename", "lib.ts", 2, "total")]);
    let tty = home.open(140, 50);
    tty.say("go");
    let item = home.item("Change 2 files");
    assert!(item["diff"].as_str().unwrap().contains("+export function größe(") && read(&home, "app.ts") == APP);
    home.decide("approve", &item, &[]).ok();
    tty.wait_for("Mock reply.");
    assert_eq!([read(&home, "lib.ts"), read(&home, "app.ts")], [LIB, APP].map(|text| text.replace("total", "größe")));
    tty.wait_gone("answering");
    tty.say("/undo");
    tty.wait_for("Took back");
    assert_eq!([read(&home, "lib.ts"), read(&home, "app.ts")], [LIB, APP]);
}

#[test]
#[ignore = "needs the real programs"]
fn a_server_is_kept_between_turns_works_in_the_sandbox_and_stops_when_idle() {
    let (model, home) = project(&[("prices.py", PRICES), ("shop.py", SHOP)]);
    let real = tools().join(".bin/pyright-langserver");
    home.put(".venv/bin/pyright-langserver", format!("#!/bin/sh\necho $$ >> starts; exec {} \"$@\"", real.display()));
    let home = home.with_clock();
    let _worker = home.serve(&[]);
    let starts = || Vec::from_iter(read(&home, "starts").lines().map(|pid| pid.parse::<i64>().unwrap()));
    for _ in 0..2 {
        assert_results(&results(&model, &home, &[at("definition", "shop.py", 4, "total")]), &[&["prices.py:4:5"]]);
    }
    assert!(starts().len() == 1 && is_running(starts()[0]));
    script(&model, &[at("definition", "shop.py", 4, "total")]);
    home.run(&["--sandbox", "workspace-write", "-p", "go"]).ok();
    assert!(model.last_result().contains("prices.py:4:5") && starts().len() == 2, "{}", model.last_result());
    home.pass_minutes(11);
    eventually("its end", || !is_running(starts()[0]));
}

#[test]
fn no_server_starts_until_trusted_and_one_that_fails_is_quoted() {
    let (model, home) = born();
    let home = home.with_program("gopls", "touch \"$HOME/ran\"; echo 'no Go here' >&2");
    home.put("main.go", "package main\n");
    home.put("notes.txt", "");
    let ask = |path: &str| call(&model, &home, "lsp", json!({"action": "diagnostics", "path": path}));
    assert!(ask("main.go").contains("`lisa trust`") && !home.user_home().join("ran").exists());
    home.run(&["trust"]).ok();
    assert!(ask("main.go").contains("gopls has ended. It said: no Go here"));
    assert!(ask("notes.txt").contains("No language server knows notes.txt"));
}

#[test]
#[ignore = "needs the real programs"]
fn clangd_renames_only_when_it_knows_every_file() {
    let files = [("u.h", "int add(int);\n"), ("u.c", "#include \"u.h\"\nint add(int n) { return n; }\n")];
    let (model, home) = project(&[files[0], files[1], ("m.c", "#include \"u.h\"\nint main() { return add(1); }\n")]);
    let rename = [("lsp", json!({"action": "rename", "path": "u.c", "line": 2, "symbol": "add", "new_name": "sum"}))];
    assert_results(&results(&model, &home, &rename), &[&["Without compile_commands.json"]]);
    let compiled = |file| json!({"directory": home.project(), "file": file, "command": format!("cc -c {file}")});
    home.put("compile_commands.json", json!(["u.c", "m.c"].map(compiled)));
    assert_results(&results(&model, &home, &rename), &[&["Edit m.c", "Edit u.c", "Edit u.h"]]);
}

#[test]
#[ignore = "needs the real programs"]
fn rust_analyzer_finds_checks_and_renames() {
    let (model, home) = project(&[
        ("Cargo.toml", "[package]\nname = \"shop\"\nedition = \"2021\"\n"),
        ("src/prices.rs", "/// All in all.\npub fn total(n: u32) -> u32 {\n    n * 3\n}\n"),
        ("src/main.rs", "mod prices;\n\nfn main() {\n    let _ = (\"😀é\", prices::total(2));\n}\n"),
    ]);
    // Debian's, and not rustup's stand-in for one that it may not have.
    home.put(
        ".venv/bin/rust-analyzer",
        "#!/bin/sh\nRUST_SRC_PATH=/usr/lib/rustlib/src/rust/library exec /usr/bin/rust-analyzer",
    );
    let home = home.with_own_tools();
    let calls = [
        at("references", "src/prices.rs", 2, "total"),
        at("hover", "src/main.rs", 4, "total"),
        at("callers", "src/prices.rs", 2, "total"),
        at("rename", "src/main.rs", 4, "total"),
        edit("src/main.rs", "(2)", "(2, 3)"),
        at("diagnostics", "src/main.rs", 1, ""),
    ];
    let expected: [&[&str]; _] = [
        &["src/main.rs:4:28"],
        &["All in all."],
        &["function main"],
        &["Edit src/main.rs", "Edit src/prices.rs"],
        &["New errors", "src/main.rs:4:"],
        &["error", "argument"],
    ];
    assert_results(&results(&model, &home, &calls), &expected);
    assert!(read(&home, "src/main.rs").contains("(\"😀é\", prices::größe(2, 3));"));
}

#[test]
#[ignore = "needs the real programs"]
fn gopls_finds_checks_and_renames() {
    let (model, home) = project(&[
        ("go.mod", "module shop\n\ngo 1.22\n"),
        ("prices.go", "package main\n\n// All in all.\nfunc total(n int) int { return n*3 }\n"),
        ("main.go", "package main\n\nfunc main() {\n\tprintln(\"😀é\", total(2))\n}\n"),
    ]);
    let home = home.with_path(&tools().with_file_name("conda/bin")).env("GOTELEMETRY", "off");
    let calls = [
        at("references", "prices.go", 4, "total"),
        at("hover", "main.go", 4, "total"),
        at("callers", "prices.go", 4, "total"),
        at("rename", "main.go", 4, "total"),
        at("format", "prices.go", 1, ""),
        edit("prices.go", "n int", "n, m int"),
    ];
    let expected: [&[&str]; _] = [
        &["main.go:4:16"],
        &["All in all."],
        &["function main"],
        &["Edit main.go", "Edit prices.go"],
        &["Edit prices.go"],
        &["New errors", "main.go:4:", "not enough arguments"],
    ];
    assert_results(&results(&model, &home, &calls), &expected);
    assert!(read(&home, "prices.go").ends_with("func größe(n, m int) int { return n * 3 }\n"));
}
