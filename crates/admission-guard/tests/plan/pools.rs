use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use quorate_admission_guard::rules::{
    pools::{Group, Pool, decide},
    refusal::Cause,
    reservation::Reservations,
};
use serde_json::json;

use crate::{assert_refused, at, decode};

fn machine(name: &str) -> ObjectMeta {
    decode(&json!({"namespace": "ns", "name": name, "uid": name}))
}

fn group<'a>(pool: &'a str, machines: &[&str]) -> Group<'a> {
    Group { pool, name: "prod", machines: machines.iter().copied().map(machine).collect(), is_deleted: false }
}

#[test]
fn a_second_machine_waits_until_the_first_is_gone() {
    let mut groups = [group("etcd", &["a", "b", "c"])];
    let reservations = decide(&machine("a"), &groups, &Reservations::new(), at(0)).unwrap();
    assert_refused(decide(&machine("b"), &groups, &reservations, at(1)), Cause::Reserved, "deletion of a");
    assert_eq!(decide(&machine("a"), &groups, &reservations, at(1)), Ok(Reservations::new()));

    groups[0].machines[0].deletion_timestamp = Some(Time(at(1)));
    assert_refused(
        decide(&machine("b"), &groups, &reservations, at(3600)),
        Cause::Overlap,
        "a is still being deleted",
    );
    assert_eq!(decide(&machine("a"), &groups, &reservations, at(15)), Ok(Reservations::new()));

    groups[0].machines.remove(0);
    assert_eq!(decide(&machine("b"), &groups, &reservations, at(2)).unwrap()["etcd/ns/prod"].name, "b");
}

#[test]
fn the_last_machine_is_deleted_only_with_its_owner() {
    let mut groups = [group("etcd", &["a"])];
    assert_refused(
        decide(&machine("a"), &groups, &Reservations::new(), at(0)),
        Cause::LastMachine,
        "etcd group prod",
    );
    groups[0].is_deleted = true;
    assert_eq!(decide(&machine("a"), &groups, &Reservations::new(), at(0)), Ok(Reservations::new()));
}

#[test]
fn a_machine_in_two_pools_takes_both_slots_or_neither() {
    let groups = [group("control", &["a", "b"]), group("etcd", &["a", "c"])];
    assert_eq!(decide(&machine("a"), &groups, &Reservations::new(), at(0)).unwrap().len(), 2);
    let reservations = decide(&machine("c"), &groups[1..], &Reservations::new(), at(0)).unwrap();
    assert_refused(decide(&machine("a"), &groups, &reservations, at(0)), Cause::Reserved, "deletion of c");
}

#[test]
fn a_pool_guards_what_it_selects_and_can_group() {
    let pool = json!({
        "name": "etcd", "resource": "machines", "groupLabel": "cluster",
        "selector": {"matchLabels": {"role": "etcd"}}, "exemptAnnotations": ["moved"],
    });
    let pool: Pool = pool.to_string().parse().unwrap();
    let group_of = |meta| pool.group_of(&decode(&meta)).map(str::to_owned);
    let labels = json!({"role": "etcd", "cluster": "prod"});
    assert_eq!(group_of(json!({"labels": labels})).unwrap(), "prod");
    assert_eq!(group_of(json!({"labels": labels, "annotations": {"moved": ""}})), None);
    assert_eq!(group_of(json!({"labels": {"role": "worker", "cluster": "prod"}})), None);
    assert_eq!(group_of(json!({"labels": {"role": "etcd"}})), None);
}

#[test]
fn a_mistake_in_a_pool_is_named() {
    let error = |pool: serde_json::Value| pool.to_string().parse::<Pool>().unwrap_err().to_string();
    assert!(error(json!({"name": "a", "resource": "machines"})).contains("groupLabel"));
    assert!(error(json!({"name": "a", "groupBy": "x"})).contains("groupBy"));
    let selector = json!({"matchExpressions": [{"key": "a", "operator": "Near"}]});
    assert!(
        error(json!({"name": "a", "resource": "m", "groupLabel": "g", "selector": selector}))
            .contains("expression")
    );
}
