//! Every package runs its unit tests and doctests.

use anyhow::Result;
use xtask::workspace;

#[test]
fn no_package_switches_off_its_unit_tests_or_doctests() -> Result<()> {
    let (metadata, mut off) = (workspace::metadata()?, Vec::new());
    for package in metadata["packages"].as_array().unwrap() {
        for target in package["targets"].as_array().unwrap() {
            let (is_lib, is_bin) = (target["kind"][0] == "lib", target["kind"][0] == "bin");
            if (is_lib || is_bin) && target["test"] == false || is_lib && target["doctest"] == false {
                off.push(format!("{} in {}", target["name"], package["name"]));
            }
        }
    }
    assert!(off.is_empty(), "remove `test = false` and `doctest = false` from {off:#?}");
    Ok(())
}
