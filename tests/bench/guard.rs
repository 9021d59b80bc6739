//! What the admission guard adds to a request that reserves nothing.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Config,
    api::{DeleteParams, PostParams},
};
use quorate_tests::{Cluster, eventually};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::report::{print_table, with_verdict};

const LIMIT: Duration = Duration::from_millis(10);
const REQUESTS_PER_RUN: usize = 500;
/// The API server does not call the guard for this user.
const EXEMPT: &str = "system:kube-controller-manager";

#[derive(Clone, Copy)]
enum Request {
    Delete(&'static str),
    Evict(&'static str),
}

/// Each is a dry run, so that it can be repeated. The last field is whether the guard refuses it.
const CASES: [(&str, Request, bool); 4] = [
    ("Evict a Pod that is not ours", Request::Evict("other"), false),
    ("Evict a member's Pod", Request::Evict("db-0"), false),
    ("Delete a member's Pod", Request::Delete("db-0"), false),
    ("Delete a member's Pod, refused", Request::Delete("solo-0"), true),
];

/// Prints a table, and returns whether the target was met.
pub async fn measure(runs: u8) -> Result<bool> {
    let db = Cluster::start(json!({})).await?;
    let solo = Cluster::within(db.ns.clone(), "solo");
    solo.apply(json!({"replicas": 1}))?;
    solo.ready().await?;
    let mut other = json!(db.pod("db-0").await?);
    other["metadata"] = json!({"name": "other"});
    other["spec"]["nodeName"] = Value::Null;
    other["spec"]["schedulerName"] = json!("nobody");
    db.ns.apply(&other)?;
    let users = [pods_as(&db, "alice").await?, pods_as(&db, EXEMPT).await?];

    let (mut rows, mut all_met) = (Vec::new(), true);
    for (name, request, is_refused) in CASES {
        eventually("the guard and the budget", async || time(&users[0], request, is_refused).await).await?;
        let (mut guarded, mut exempt) = (Vec::new(), Vec::new());
        // Alternate, so that noise affects both equally.
        for _ in 0..usize::from(runs) * REQUESTS_PER_RUN {
            guarded.push(time(&users[0], request, is_refused).await?);
            exempt.push(time(&users[1], request, false).await?);
        }
        let ([median, tail], [base_median, base_tail]) = (percentiles(guarded), percentiles(exempt));
        let added = tail.saturating_sub(base_tail);
        all_met &= added <= LIMIT;
        let cells = [median, base_median, tail, base_tail, added]
            .map(|time| format!("{:.1} ms", time.as_secs_f64() * 1e3));
        let target = with_verdict(format!("{} ms", LIMIT.as_millis()), added <= LIMIT);
        rows.push([&[name.to_owned()][..], &cells, &[target]].concat());
    }
    let header =
        ["Dry run", "Median, guarded", "Median, exempt", "99th, guarded", "99th, exempt", "Added", "Target"];
    print_table(&header, rows);
    db.ns.delete_and_wait().map(|()| all_met)
}

async fn pods_as(db: &Cluster, user: &str) -> Result<Api<Pod>> {
    let mut config = Config::infer().await?;
    config.auth_info.impersonate = Some(user.into());
    config.auth_info.impersonate_groups = Some(vec!["system:masters".into()]);
    config.default_retry = false;
    Ok(Api::namespaced(config.try_into()?, &db.ns.name))
}

async fn time(pods: &Api<Pod>, request: Request, is_refused: bool) -> Result<Duration> {
    let start = Instant::now();
    let outcome = match request {
        Request::Delete(name) => pods.delete(name, &DeleteParams::default().dry_run()).await.map(drop),
        Request::Evict(name) => {
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
            let params = PostParams { dry_run: true, ..PostParams::default() };
            pods.create_subresource::<_, Value>("eviction", name, &params, &eviction).await.map(drop)
        }
    };
    match outcome {
        Ok(()) if !is_refused => Ok(start.elapsed()),
        Err(kube::Error::Api(status)) if is_refused && status.message.contains("quorum") => {
            Ok(start.elapsed())
        }
        other => bail!("the answer was {other:?}"),
    }
}

/// The 50th and the 99th.
fn percentiles(mut samples: Vec<Duration>) -> [Duration; 2] {
    samples.sort();
    [50, 99].map(|percent| samples.get(samples.len() * percent / 100).copied().unwrap_or_default())
}
