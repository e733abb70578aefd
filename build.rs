fn main() {
    // Cargo sees edits to the files that are built in, but not a new file.
    println!("cargo::rerun-if-changed=fixtures");
    println!("cargo::rerun-if-changed=scenarios");
    println!("cargo::rerun-if-changed=src/report/html/templates");
}
