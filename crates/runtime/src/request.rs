//! Requests as JSON text. Nothing here is compiled once for each kind, which keeps the programs small.

use std::{borrow::Cow, time::Duration};

use kube::{
    Client, Resource, ResourceExt,
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams},
    core::{Request, Status, request, response::StatusCause},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Failure;

const DEADLINE: Duration = Duration::from_secs(10);

/// An object, or for a list its label selector, and the way to it.
pub struct Address {
    client: Client,
    collection: Request,
    kind: Cow<'static, str>,
    name: String,
    /// Whether reads ask for the metadata alone.
    pub is_partial: bool,
}

/// The API server's answer, or its refusal.
pub type Answer = Result<String, Box<Status>>;

impl Address {
    pub fn new<K: Resource<DynamicType = ()>>(client: &Client, namespace: Option<&str>, name: &str) -> Self {
        Self {
            client: client.clone(),
            collection: Request::new(K::url_path(&(), namespace)),
            kind: K::kind(&()),
            name: name.into(),
            is_partial: K::metadata_api(),
        }
    }

    pub fn of<K: Resource<DynamicType = ()>>(client: &Client, object: &K) -> Self {
        Self::new::<K>(client, object.meta().namespace.as_deref(), &object.name_any())
    }

    pub async fn get(&self) -> Result<Option<String>, Failure> {
        let get = if self.is_partial { Request::get_metadata } else { Request::get };
        match self.send("read", get(&self.collection, &self.name, &GetParams::default())).await? {
            Err(status) if status.is_not_found() => Ok(None),
            answer => self.accept("read", answer).map(Some),
        }
    }

    pub async fn list(&self) -> Result<String, Failure> {
        let list = if self.is_partial { Request::list_metadata } else { Request::list };
        self.ask("list", list(&self.collection, &ListParams::default().labels(&self.name))).await
    }

    pub async fn create(&self, params: &PostParams, object: &Value) -> Result<Answer, Failure> {
        self.send("create", self.collection.create(params, object.to_string().into())).await
    }

    pub async fn patch(&self, params: &PatchParams, patch: &Patch<Value>) -> Result<String, Failure> {
        self.ask("update", self.collection.patch(&self.name, params, patch)).await
    }

    pub async fn patch_status(&self, params: &PatchParams, patch: &Patch<Value>) -> Result<String, Failure> {
        let request = self.collection.patch_subresource("status", &self.name, params, patch);
        self.ask("update the status of", request).await
    }

    pub async fn patch_ephemeral_containers(
        &self,
        params: &PatchParams,
        patch: &Patch<Value>,
    ) -> Result<String, Failure> {
        let verb = "add an ephemeral container to";
        let request = self.collection.patch_subresource("ephemeralcontainers", &self.name, params, patch);
        match self.send(verb, request).await? {
            Err(status) if has_cause(&status, |cause| cause.field == "metadata.uid") => {
                Err(Failure::Outdated)
            }
            answer => self.accept(verb, answer),
        }
    }

    pub async fn delete(&self, params: &DeleteParams) -> Result<String, Failure> {
        self.ask("delete", self.collection.delete(&self.name, params)).await
    }

    pub fn decode<T: DeserializeOwned>(&self, json: &str) -> Result<T, Failure> {
        serde_json::from_str(json).map_err(|error| self.cannot("read", &error.to_string()))
    }

    pub fn accept(&self, verb: &str, answer: Answer) -> Result<String, Failure> {
        answer.map_err(|status| {
            let is_outdated = status.is_conflict() || (status.is_not_found() && verb != "create");
            if is_outdated { Failure::Outdated } else { self.cannot(verb, &status.message) }
        })
    }

    async fn ask(&self, verb: &str, request: Prepared) -> Result<String, Failure> {
        self.accept(verb, self.send(verb, request).await?)
    }

    async fn send(&self, verb: &str, request: Prepared) -> Result<Answer, Failure> {
        let request = request.map_err(|error| self.cannot(verb, &error.to_string()))?;
        // Boxed, so that a worker at rest does not carry the room for a request.
        match Box::pin(tokio::time::timeout(DEADLINE, self.client.request_text(request))).await {
            Ok(Ok(json)) => Ok(Ok(json)),
            Ok(Err(kube::Error::Api(status))) => Ok(Err(status)),
            Ok(Err(error)) => Err(self.cannot(verb, &error.to_string())),
            Err(_) => Err(self.cannot(verb, "the API server did not answer in time")),
        }
    }

    fn cannot(&self, verb: &str, cause: &str) -> Failure {
        Failure::failed(format!("cannot {verb} {self}: {cause}"))
    }
}

pub fn has_cause(status: &Status, is_it: impl Fn(&StatusCause) -> bool) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(is_it)
}

type Prepared = Result<http::Request<Vec<u8>>, request::Error>;

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} {}", self.kind, self.name)
    }
}
