//! Reads an AdmissionReview and answers it. Each of the chart's webhooks has its own path.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::{Body, HttpBody, to_bytes},
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use derive_more::Display;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Resource, ResourceExt,
    core::{
        DynamicObject, Status,
        admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
    },
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};
use tracing::info;

use crate::{
    check::{
        client::{Client, DEADLINE},
        crds,
        pods::PodGuard,
        pools,
    },
    rules::{
        pools::Pool,
        refusal::{Cause, Refusal},
    },
};

/// More than the API server takes in one request.
const BODY_LIMIT: usize = 4 << 20;

pub struct Guard {
    pub client: Client,
    pub pods: PodGuard,
    pub pools: Vec<Pool>,
}

/// Displayed as the path of its webhook.
#[derive(Clone, Copy, Display, PartialEq, Eq)]
#[display(rename_all = "snake_case")]
enum Rule {
    Pods,
    Evictions,
    Definitions,
    Pools,
}

#[derive(Clone)]
struct Reviewer {
    guard: Arc<Guard>,
    rule: Rule,
    warn_only: bool,
}

type Rejection = (StatusCode, String);

pub fn routes(guard: Arc<Guard>, warn_only: bool) -> Router {
    let route = |routes: Router, rule: Rule| {
        let reviewer = Reviewer { guard: guard.clone(), rule, warn_only };
        routes.route(&format!("/{rule}"), post(handle).with_state(reviewer))
    };
    [Rule::Pods, Rule::Evictions, Rule::Definitions, Rule::Pools].into_iter().fold(Router::new(), route)
}

async fn handle(State(reviewer): State<Reviewer>, body: Body) -> Response {
    let started = Instant::now();
    let response = match reviewer.review(body).await {
        Ok(response) => Json(response.into_review()).into_response(),
        Err(rejection) => {
            reviewer.count("invalid", "none");
            rejection.into_response()
        }
    };
    reviewer.guard.client.metrics.review_seconds.observe(started.elapsed().as_secs_f64());
    response
}

impl Reviewer {
    async fn review(&self, body: Body) -> Result<AdmissionResponse, Rejection> {
        let (guard, client) = (&self.guard, &self.guard.client);
        if self.rule == Rule::Pods {
            let (request, pod) = read::<Pod>(body).await?;
            let check = guard.pods.deletion(client, &pod, self.reserves(request.dry_run));
            return Ok(self.answer(&request, &pod.name_any(), check).await);
        }
        let (request, object) = read::<DynamicObject>(body).await?;
        let (name, reserves) = (object.name_any(), self.reserves(request.dry_run));
        Ok(match self.rule {
            Rule::Definitions => self.answer(&request, &name, crds::deletion(client, &object)).await,
            Rule::Pools => {
                self.answer(
                    &request,
                    &name,
                    pools::deletion(client, &guard.pools, &request.resource, &object.metadata, reserves),
                )
                .await
            }
            Rule::Pods | Rule::Evictions => {
                // `kubectl drain --dry-run=server` marks the dry run only here.
                let is_dry_run = object.data.pointer("/deleteOptions/dryRun/0").is_some();
                let namespace = request.namespace.as_deref().unwrap_or_default();
                self.answer(
                    &request,
                    &name,
                    guard.pods.eviction(client, namespace, &name, reserves && !is_dry_run),
                )
                .await
            }
        })
    }

    fn reserves(&self, is_dry_run: bool) -> bool {
        !is_dry_run && !self.warn_only
    }

    /// Answers well before the API server gives up, which would let the request through.
    async fn answer<K: Resource>(
        &self,
        request: &AdmissionRequest<K>,
        name: &str,
        check: impl Future<Output = Result<(), Refusal>>,
    ) -> AdmissionResponse {
        let late = |_| {
            Err(Cause::Unchecked.refuse("The guard could not check in time what would be lost. Try again"))
        };
        let mut response = AdmissionResponse::from(request);
        let Err(refusal) = timeout(DEADLINE, check).await.unwrap_or_else(late) else {
            self.count("allowed", "none");
            return response;
        };
        let resource = format!("{}.{}", request.resource.resource, request.resource.group);
        let (resource, namespace) = (resource.trim_end_matches('.'), request.namespace.as_deref());
        let verdict = if self.warn_only { "warned" } else { "refused" };
        self.count(verdict, &refusal.cause.to_string());
        let (user, dry_run) = (request.user_info.username.as_deref(), request.dry_run);
        info!(verdict, resource, namespace, name, user, dry_run, "{}", refusal.loss);
        if self.warn_only {
            let warning = format!("Quorate's guard would refuse this. {}", refusal.loss);
            response.warnings = Some(vec![warning.replace(char::is_control, " ")]);
            return response;
        }
        // A drain tries again after 429, and gives up after anything else.
        let (code, reason) =
            if self.rule == Rule::Evictions { (429, "TooManyRequests") } else { (403, "Forbidden") };
        response.allowed = false;
        response.result =
            Status::failure(&refusal.message(resource, namespace, name), reason).with_code(code);
        response
    }

    fn count(&self, verdict: &str, cause: &str) {
        let labels = [("rule", self.rule.to_string()), ("verdict", verdict.into()), ("cause", cause.into())];
        self.guard.client.metrics.reviews.get_or_create(&labels).inc();
    }
}

/// A request, and the object that it is about. The request has no name when a collection is deleted.
async fn read<K: Resource + DeserializeOwned>(body: Body) -> Result<(AdmissionRequest<K>, K), Rejection> {
    let too_large =
        || (StatusCode::PAYLOAD_TOO_LARGE, format!("a review may have {BODY_LIMIT} bytes at most\n"));
    if body.size_hint().lower() > BODY_LIMIT as u64 {
        return Err(too_large());
    }
    let bytes = timeout(DEADLINE, to_bytes(body, BODY_LIMIT))
        .await
        .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the review did not arrive in time\n".into()))?
        .map_err(|_| too_large())?;
    let malformed = |cause: &str| (StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {cause}\n"));
    let review: AdmissionReview<K> =
        serde_json::from_slice(&bytes).map_err(|error| malformed(&error.to_string()))?;
    let mut request: AdmissionRequest<K> = review.try_into().map_err(|_| malformed("it has no request"))?;
    let object =
        request.old_object.take().or(request.object.take()).filter(|object| object.meta().name.is_some());
    Ok((request, object.ok_or_else(|| malformed("it names no object"))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_metric_labels_are_in_snake_case() {
        assert_eq!(
            format!("{} {} {}", Rule::Evictions, Cause::Quorum, Cause::LastMachine),
            "evictions quorum last_machine"
        );
    }
}
