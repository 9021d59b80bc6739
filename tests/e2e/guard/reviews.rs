//! Reviews sent straight to the replicas, which a Service would pick at random.

use std::{collections::BTreeSet, sync::Barrier, thread};

use k8s_openapi::jiff::Timestamp;

use super::{
    fixture::{Fixture, reserved, shorten_reservation},
    replica::{Connection, Replica, metric},
    user::refused,
};
use crate::prelude::*;

const ALLOWED: &str = r#""allowed":true"#;

fn review(pod: &Pod, dry_run: bool) -> String {
    let request = json!({
        "uid": "1",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": pod.namespace(),
        "operation": "DELETE",
        "userInfo": {"username": "alice"},
        "oldObject": pod,
        "dryRun": dry_run,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

/// No Pod is deleted here, so nothing but the reservation can stop the second.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn two_replicas_admit_one_pod_of_twenty_requests_until_the_reservation_ends() -> Result<()> {
    let Fixture { db, alice } = Fixture::new(5).await?;
    let (replicas, pods, start) = (Replica::both(&db.ns).await?, db.pods().await?, Barrier::new(20));
    for replica in &replicas {
        eventually("it to see five Pods", async || {
            let body = review(&pods[0], true);
            let answer = replica.connect()?.post("/pods", body.len(), &body)?;
            answer.contains(ALLOWED).then_some(()).context(answer)
        })
        .await?;
    }
    let connections = (0..20).map(|n| replicas[n % 2].connect()).collect::<Result<Vec<_>>>()?;
    let answers = thread::scope(|scope| {
        let ask = |(connection, pod): (Connection, &Pod)| {
            let (body, name, start) = (review(pod, false), pod.name_any(), &start);
            scope.spawn(move || {
                start.wait();
                Ok((name, connection.post("/pods", body.len(), &body)?))
            })
        };
        let threads: Vec<_> = connections.into_iter().zip(pods.iter().cycle()).map(ask).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()
    })?;

    let (admitted, others): (Vec<_>, Vec<_>) =
        answers.iter().partition(|(_, answer)| answer.contains(ALLOWED));
    let admitted: BTreeSet<_> = admitted.into_iter().map(|(pod, _)| pod.clone()).collect();
    let first = reserved(&db).await?.context("nothing is reserved")?;
    assert_eq!(admitted, [first.clone()].into());
    for (_, answer) in others {
        assert!(answer.contains(&format!("The deletion of {first} has just been admitted")), "{answer}");
    }
    for replica in &replicas {
        let series = r#"quorate_guard_reviews_total{rule="pods",verdict="refused",cause="reserved"}"#;
        assert!(metric(&replica.pod, series).await? >= 8);
    }

    let second = if first == "db-0" { "db-1" } else { "db-0" };
    refused(alice.evict(second).await, 429, "has just been admitted")?;
    let expires = shorten_reservation(&db, 3).await?;
    eventually("the reservation to end", async || alice.delete::<Pod>(second).await).await?;
    assert!(Timestamp::now() >= expires);

    // Or a CRD that lacks the field would take a reservation and store nothing.
    let is_strict = |write: &String| write.contains("/db/status") && write.contains("fieldValidation=Strict");
    assert!(db.ns.writes()?.iter().any(is_strict));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn oversized_and_malformed_reviews_get_an_error() -> Result<()> {
    let fixture = Fixture::new(1).await?;
    let [replica, _] = Replica::both(&fixture.db.ns).await?;
    let post = |path, body: &str| replica.connect()?.post(path, body.len(), body);

    // None of it is sent, so the answer cannot have waited for it.
    let answer = replica.connect()?.post("/pods", (4 << 20) + 1, "")?;
    assert!(answer.starts_with("HTTP/1.0 413") && answer.contains("4194304 bytes"), "{answer}");
    let empty = r#"{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}"#;
    for path in ["/pods", "/evictions", "/definitions", "/pools"] {
        for (body, words) in [
            ("", "EOF"),
            (&format!(r#"{{"a":{}"#, "[".repeat(1000)), "recursion limit"),
            (empty, "it has no request"),
            (&review(&Pod::default(), false), "it names no object"),
        ] {
            let answer = post(path, body)?;
            assert!(answer.starts_with("HTTP/1.0 400") && answer.contains(words), "{path}: {answer}");
        }
    }
    let mut pod = fixture.db.pod("db-0").await?;
    pod.labels_mut().insert("quorate.io/cluster".into(), "db/status".into());
    assert!(post("/pods", &review(&pod, false))?.contains("is not a name"));
    assert!(
        metric(&replica.pod, r#"quorate_guard_reviews_total{rule="pools",verdict="invalid",cause="none"}"#)
            .await?
            >= 4
    );
    Ok(())
}
